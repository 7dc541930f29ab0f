
bridle_library(agent_settings FOLDER settings USES config policy)
bridle_compile_small(agent_settings)
bridle_library(agent_state FOLDER state USES proto)

# The agent waits on the kernel and not on its own code.
function(agent_layer name)
  bridle_library(agent_${name} ${ARGN})
  bridle_compile_small(agent_${name})
endfunction()

agent_layer(core FOLDER core USES agent_state cgroups policy runtime store)
agent_layer(launch FOLDER launch USES agent_core checkpoint_formats sampler)
agent_layer(accounting FOLDER accounting USES agent_core sampler)
agent_layer(lifecycle FOLDER lifecycle USES agent_accounting agent_launch isolation)
agent_layer(checkpoint FOLDER checkpoint USES agent_lifecycle checkpoint_network)
agent_layer(scheduling FOLDER scheduling USES agent_lifecycle)
agent_layer(steps FOLDER steps USES agent_core rpc)
agent_layer(guards FOLDER guards USES agent_lifecycle)
agent_layer(notify FOLDER notify USES agent_core)
agent_layer(cluster FOLDER cluster USES agent_checkpoint agent_scheduling rpc)
agent_layer(api FOLDER api USES agent_cluster agent_guards agent_settings agent_steps)
agent_layer(service metrics.cpp service.cpp USES agent_api agent_notify metrics)

add_executable(bridled main.cpp)
target_link_libraries(bridled PRIVATE agent_service)
bridle_compile_small(bridled)

add_executable(bridle-helper helper/act_as.cpp helper/become_job.cpp helper/deliver.cpp helper/main.cpp
                             helper/script.cpp)
target_link_libraries(bridle-helper PRIVATE agent_state isolation text)
target_precompile_headers(bridle-helper REUSE_FROM bridle_headers)
bridle_compile_together(bridle-helper)
bridle_start_quickly(bridle-helper)
add_dependencies(bridled bridle-helper bridle-checkpoint bridle-gateway bridle-step)
