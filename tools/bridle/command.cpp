#include "tools/bridle/command.h"

namespace bridle::cli {

std::vector<Command> commands() {
  std::vector<Command> all;
  for (const auto describe_verb :
       {run_command,     adopt_command,   ls_command,          top_command,     show_command,
        why_command,     logs_command,    events_command,      wait_command,    kill_command,
        signal_command,  set_command,     suspend_command,     resume_command,  checkpoint_command,
        restore_command, requeue_command, checkpoints_command, drain_command,   undrain_command,
        submit_command,  shell_command,   hold_command,        release_command, migrate_command,
        exec_command,    launch_command,  rsh_command,         queues_command,  nodes_command,
        bank_command,    share_command,   reserve_command,     pardon_command,  left_command,
        usage_command,   report_command,  purge_command,       doctor_command,  complete_command}) {
    all.push_back(describe_verb());
  }
  return all;
}

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options = command.options;
  for (const JobOption& option : job_options()) {
    if (command.takes_job_option != nullptr && command.takes_job_option(option)) {
      options.push_back({option.name, option.value_name, option.help});
    }
  }
  return options;
}

}  // namespace bridle::cli
