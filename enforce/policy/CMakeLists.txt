bridle_library(policy
  access.cpp
  admission.cpp
  amendment.cpp
  ceilings.cpp
  USES base)
