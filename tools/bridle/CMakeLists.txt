pkg_check_modules(ncurses REQUIRED ncursesw)

bridle_library(cli
  bank_views.cpp
  charts.cpp
  client.cpp
  command.cpp
  command_line.cpp
  embedded.cpp
  explanation.cpp
  foreground/attendant.cpp
  foreground/child.cpp
  foreground/foreground.cpp
  foreground/relayed.cpp
  foreground/signal_relay.cpp
  foreground/stream_pump.cpp
  help.cpp
  host_views.cpp
  job_request.cpp
  job_views.cpp
  json_views.cpp
  option_values.cpp
  output.cpp
  paths.cpp
  script.cpp
  slurm.cpp
  table.cpp
  top_view.cpp
  user_views.cpp
  verbs/adopt.cpp
  verbs/bank.cpp
  verbs/checkpoint.cpp
  verbs/cluster.cpp
  verbs/complete.cpp
  verbs/doctor.cpp
  verbs/drain.cpp
  verbs/events.cpp
  verbs/exec.cpp
  verbs/kill.cpp
  verbs/left.cpp
  verbs/ls.cpp
  verbs/reserve.cpp
  verbs/run.cpp
  verbs/set.cpp
  verbs/show.cpp
  verbs/signal.cpp
  verbs/submit.cpp
  verbs/suspend.cpp
  verbs/top.cpp
  verbs/usage.cpp
  verbs/wait.cpp
  verbs/why.cpp
  waiting.cpp
  USES base proto)
# Without its compiler flags, which only repeat g++'s own and would spoil the precompiled headers.
target_link_libraries(cli PRIVATE ${ncurses_LINK_LIBRARIES})

add_executable(bridle main.cpp)
target_link_libraries(bridle PRIVATE cli)
target_precompile_headers(bridle REUSE_FROM bridle_headers)
bridle_start_quickly(bridle)
