bridle_library(policy
  access.cpp
  admission.cpp
  amendment.cpp
  ceilings.cpp
  time_limits.cpp
  USES base)
