pkg_check_modules(zlib REQUIRED zlib)

bridle_library(simulator
  chart.cpp
  replay.cpp
  simulate.cpp
  summary.cpp
  trace.cpp
  USES base controller_settings schedule)
target_link_libraries(simulator PRIVATE ${zlib_LINK_LIBRARIES})
