bridle_library(base
  affinity.cpp
  duration_text.cpp
  files.cpp
  job_options.cpp
  job_files.cpp
  job_program.cpp
  record_json.cpp
  record_text.cpp
  pidfd.cpp
  result.cpp
  rlimits.cpp
  scanner.cpp
  text.cpp
  time_text.cpp
  unit_text.cpp
  USES tl::expected)
