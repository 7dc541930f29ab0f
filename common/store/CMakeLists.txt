bridle_library(store
  database.cpp
  event_query.cpp
  job_pages.cpp
  job_store.cpp
  job_store_upkeep.cpp
  schema.cpp
  usage_query.cpp
  USES base proto PkgConfig::sqlite)
