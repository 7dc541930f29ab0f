bridle_library(controller_settings
  controller_settings.cpp
  placement_schema.cpp
  USES base policy settings_reader)
