// Stands in for a step here: passes our input and signals to it, and its output back.
#pragma once

#include <array>
#include <csignal>

#include "common/proto/messages.h"
#include "common/text/record_text.h"
#include "tools/bridle/steps/rank_hub.h"

namespace bridle::cli {

struct RemoteStep {
  JobId job;
  std::string token;
  StepStarted where;
  bool has_terminal = false;
  bool label = false;
  bool is_the_job = false;  // so that a signal which would end this command ends the job
  bool is_for_launcher = false;
  bool is_own = false;  // see own_steps.h
  // For ranks. What is absent is this command's own.
  std::optional<std::vector<std::string>> environment;
  std::optional<std::string> directory;
  std::vector<stream::RankPlan> ranks;  // for each, or for none
  bool shares_input = false;
  bool is_like_srun = false;
  int out_of_memory_status = kExitSignalBase + SIGKILL;
  FailurePolicy on_failure;
  std::array<int, 3> streams{STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO};
};

struct StepOutcome {
  std::optional<int> wait_status;  // absent: the step was lost, as when its job is killed
  std::optional<int> signal;       // that this command is to die of
  bool has_lost_ranks = false;
  bool was_ended_by_node = false;
};

Result<StepOutcome> attend(const RemoteStep& step);

// Starts the step, attends it, and returns its exit status.
Result<int> run_step(ExecRequest request, RemoteStep step);

}  // namespace bridle::cli
