bridle_library(policy
  access.cpp
  admission.cpp
  amendment.cpp
  ceilings.cpp
  admit_sharing.cpp
  gangs.cpp
  outlook.cpp
  room.cpp
  time_limits.cpp
  USES base)
