add_subdirectory(schedule)
add_subdirectory(settings)
add_subdirectory(setup)
add_subdirectory(simulate)

bridle_library(controller
  backup.cpp
  bank_requests.cpp
  bookkeeping.cpp
  claims.cpp
  cluster_job.cpp
  dispatch.cpp
  entitlement.cpp
  image_requests.cpp
  job_requests.cpp
  parts.cpp
  queries.cpp
  relay.cpp
  reports.cpp
  reruns.cpp
  reservations.cpp
  resync.cpp
  rounds.cpp
  submission.cpp
  USES broker controller_settings schedule store)

add_executable(bridle-controller main.cpp)
target_link_libraries(bridle-controller PRIVATE cluster_setup controller simulator)
target_precompile_headers(bridle-controller REUSE_FROM bridle_headers)
