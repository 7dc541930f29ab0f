bridle_library(cli
  client.cpp
  command.cpp
  command_line.cpp
  embedded.cpp
  explanation.cpp
  foreground/attendant.cpp
  foreground/child.cpp
  foreground/foreground.cpp
  foreground/signal_relay.cpp
  help.cpp
  host_views.cpp
  job_views.cpp
  json_views.cpp
  output.cpp
  paths.cpp
  table.cpp
  verbs/adopt.cpp
  verbs/complete.cpp
  verbs/doctor.cpp
  verbs/drain.cpp
  verbs/kill.cpp
  verbs/left.cpp
  verbs/ls.cpp
  verbs/run.cpp
  verbs/set.cpp
  verbs/show.cpp
  verbs/signal.cpp
  verbs/suspend.cpp
  verbs/usage.cpp
  verbs/wait.cpp
  verbs/why.cpp
  waiting.cpp
  USES base proto)

add_executable(bridle main.cpp)
target_link_libraries(bridle PRIVATE cli)
target_precompile_headers(bridle REUSE_FROM bridle_headers)
