bridle_library(runtime
  event_loop.cpp
  log.cpp
  workers.cpp
  USES base PkgConfig::libsystemd Threads::Threads)
