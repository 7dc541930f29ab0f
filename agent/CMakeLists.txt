add_subdirectory(settings)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)

bridle_library(agent_state
  state/life.cpp
  state/plans.cpp
  state/standing.cpp
  USES base proto)

bridle_library(agent
  api/adopt.cpp
  api/allowance.cpp
  api/batch.cpp
  api/checkpoints.cpp
  api/connection.cpp
  api/doctor.cpp
  api/host.cpp
  api/kill.cpp
  api/library.cpp
  api/lookup.cpp
  api/queries.cpp
  api/rerun.cpp
  api/run.cpp
  api/server.cpp
  api/set.cpp
  api/suspend.cpp
  checkpoints/errands.cpp
  checkpoints/followers.cpp
  checkpoints/images.cpp
  checkpoints/restoring.cpp
  checkpoints/saving.cpp
  checkpoints/self_saving.cpp
  cluster/exec.cpp
  cluster/link.cpp
  cluster/part_launch.cpp
  cluster/parts.cpp
  cluster/questions.cpp
  cluster/receipts.cpp
  cluster/saved_parts.cpp
  cluster/scratch.cpp
  cluster/terms.cpp
  cluster/timetable.cpp
  guards/couriers.cpp
  guards/cpu_guard.cpp
  guards/idle_guard.cpp
  guards/load_meter.cpp
  guards/login_guard.cpp
  guards/login_standing.cpp
  guards/login_survey.cpp
  guards/notice_text.cpp
  guards/notifier.cpp
  guards/pressure_guard.cpp
  guards/slice_bus.cpp
  guards/slice_keeper.cpp
  health/health.cpp
  health/hooks.cpp
  jobs/change_limits.cpp
  jobs/deadlines.cpp
  jobs/delivery.cpp
  jobs/devices.cpp
  jobs/ending.cpp
  jobs/executor.cpp
  jobs/finishing.cpp
  jobs/history.cpp
  jobs/job_table.cpp
  jobs/ledger.cpp
  jobs/lifecycle.cpp
  jobs/making_way.cpp
  jobs/measure.cpp
  jobs/queue.cpp
  jobs/recovery.cpp
  jobs/rota.cpp
  jobs/running.cpp
  jobs/shortages.cpp
  jobs/shutdown.cpp
  jobs/strays.cpp
  jobs/suspension.cpp
  jobs/tenants.cpp
  jobs/warnings.cpp
  launch/accept.cpp
  launch/clearing.cpp
  launch/guests.cpp
  launch/helper_process.cpp
  launch/homes.cpp
  launch/inspect.cpp
  launch/namespaces.cpp
  launch/process_tree.cpp
  launch/readiness.cpp
  launch/scope.cpp
  launch/starting.cpp
  metrics.cpp
  runtime/accounts.cpp
  runtime/instance.cpp
  runtime/site_program.cpp
  service.cpp
  USES agent_state broker cgroups checkpoint_formats isolation runtime policy sampler settings store PkgConfig::libsystemd PkgConfig::prometheus
       Threads::Threads)
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT BRIDLE_SANITIZE)
  # The agent waits on the kernel and not on its own code, and this way it is smaller and builds sooner.
  target_compile_options(agent PRIVATE -O1)
  # From version 13, g++ refuses a header that was precompiled with another level.
  if(CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    set_target_properties(agent PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
  endif()
endif()

add_executable(bridled main.cpp)
target_link_libraries(bridled PRIVATE agent)
target_precompile_headers(bridled REUSE_FROM bridle_headers)

add_executable(bridle-helper helper/act_as.cpp helper/become_job.cpp helper/deliver.cpp helper/main.cpp
                             helper/script.cpp)
target_link_libraries(bridle-helper PRIVATE agent_state isolation)
target_precompile_headers(bridle-helper REUSE_FROM bridle_headers)
bridle_compile_together(bridle-helper)
bridle_start_quickly(bridle-helper)
add_dependencies(bridled bridle-helper bridle-checkpoint)
