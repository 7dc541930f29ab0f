// Runs a step's tasks, and passes their input, output and signals to and from the command that started it.
#pragma once

#include "common/proto/step_messages.h"
#include "common/util/job_files.h"

namespace bridle::step {

// Returns the wait status of the first task to have failed, once the caller has it or has gone.
Result<int> run_step(const StreamAddress& address, std::vector<std::string> command,
                     std::vector<std::string> environment);

}  // namespace bridle::step
