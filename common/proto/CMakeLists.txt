set(generated ${PROJECT_BINARY_DIR}/generated)
set(schemas bridle.proto agent.proto cluster.proto stream.proto)
list(TRANSFORM schemas REPLACE "(.*)\\.proto" "${generated}/\\1.pb-c.c" OUTPUT_VARIABLE sources)
list(TRANSFORM sources REPLACE "\\.c$" ".h" OUTPUT_VARIABLE headers)
add_custom_command(
  OUTPUT ${sources} ${headers}
  COMMAND ${PROTOC_C} --c_out=${generated} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} ${schemas}
  DEPENDS ${schemas})
add_library(proto_schema STATIC ${sources})
target_include_directories(proto_schema SYSTEM PUBLIC ${generated})
target_link_libraries(proto_schema PUBLIC PkgConfig::protobuf_c)

bridle_library(proto
  batch.cpp
  cluster_messages.cpp
  framing.cpp
  messages.cpp
  reflection.cpp
  usage_messages.cpp
  USES model proto_schema)
