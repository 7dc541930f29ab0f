bridle_library(base
  files.cpp
  job_files.cpp
  job_program.cpp
  record_json.cpp
  record_text.cpp
  pidfd.cpp
  result.cpp
  USES tl::expected)
