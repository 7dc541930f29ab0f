bridle_library(settings
  guard_schema.cpp
  load_settings.cpp
  schema.cpp
  USES base policy settings_reader)
