bridle_library(controller_settings
  controller_settings.cpp
  fair_share_schema.cpp
  placement_schema.cpp
  USES base policy settings_reader)
