# Static, since only `top` needs them and every job would pay for loading them.
find_library(NCURSES_ARCHIVE libncursesw.a REQUIRED)
find_library(TINFO_ARCHIVE libtinfo.a REQUIRED)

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
  jobs_table.cpp
  json_views.cpp
  listing.cpp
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
  verbs/purge.cpp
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
target_link_libraries(cli PRIVATE ${NCURSES_ARCHIVE} ${TINFO_ARCHIVE})

add_executable(bridle main.cpp)
target_link_libraries(bridle PRIVATE cli)
target_precompile_headers(bridle REUSE_FROM bridle_headers)
bridle_start_quickly(bridle)
