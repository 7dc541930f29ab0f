bridle_library(settings_reader
  cluster_values.cpp
  document.cpp
  references.cpp
  settings_files.cpp
  values.cpp
  USES base)
target_link_libraries(settings_reader PRIVATE PkgConfig::toml)
