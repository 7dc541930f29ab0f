set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/bridle.pb-c.c ${generated}/bridle.pb-c.h ${generated}/agent.pb-c.c ${generated}/agent.pb-c.h
         ${generated}/cluster.pb-c.c ${generated}/cluster.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} bridle.proto agent.proto cluster.proto
  DEPENDS bridle.proto agent.proto cluster.proto)
add_library(proto_schema STATIC ${generated}/bridle.pb-c.c ${generated}/agent.pb-c.c ${generated}/cluster.pb-c.c)
target_include_directories(proto_schema SYSTEM PUBLIC ${generated})
target_link_libraries(proto_schema PUBLIC PkgConfig::protobuf_c)

bridle_library(proto
  batch.cpp
  cluster_messages.cpp
  framing.cpp
  messages.cpp
  reflection.cpp
  USES model proto_schema)
