bridle_library(settings
  document.cpp
  guard_schema.cpp
  load_settings.cpp
  schema.cpp
  settings_files.cpp
  values.cpp
  USES base policy)
target_link_libraries(settings PRIVATE PkgConfig::toml)
