bridle_library(base
  files.cpp
  pidfd.cpp
  result.cpp
  USES tl::expected)
