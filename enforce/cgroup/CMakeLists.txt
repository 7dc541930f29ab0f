bridle_library(cgroups
  alarms.cpp
  group.cpp
  inherited.cpp
  layout.cpp
  members.cpp
  readings.cpp
  reclaim.cpp
  side_work.cpp
  write_limits.cpp
  USES base PkgConfig::libcgroup)
