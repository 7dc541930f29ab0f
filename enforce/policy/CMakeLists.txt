bridle_library(policy
  access.cpp
  admission.cpp
  amendment.cpp
  ceilings.cpp
  cpu_offender.cpp
  idle.cpp
  login.cpp
  login_use.cpp
  memory_pressure.cpp
  remedy.cpp
  admit_sharing.cpp
  gangs.cpp
  outlook.cpp
  room.cpp
  time_limits.cpp
  USES base)
