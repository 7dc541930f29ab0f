// Stands in for a step here: passes our input and signals to it, and its output back.
#pragma once

#include "common/proto/messages.h"

namespace bridle::cli {

struct RemoteStep {
  JobId job;
  std::string token;
  StepStarted where;
  bool has_terminal = false;
  bool label = false;
  bool is_the_job = false;  // so that a signal which would end this command ends the job
  bool is_for_launcher = false;
};

struct StepOutcome {
  std::optional<int> wait_status;  // absent: the step was lost, as when its job is killed
  std::optional<int> signal;       // that this command is to die of
};

Result<StepOutcome> attend(const RemoteStep& step);

}  // namespace bridle::cli
