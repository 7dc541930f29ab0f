// Runs a step's tasks, and passes their input, output and signals to and from the command that started it.
#pragma once

#include "common/util/job_files.h"
#include "tools/stream/session.h"

namespace bridle::step {

// A signal for the whole job reaches the tasks by itself, and this process must outlive them.
Fd take_over_signals();

// Returns the wait status of the first task to have failed, once the caller has it or has gone.
Result<int> run_step(stream::Session& session, Fd signals, const std::string& token,
                     std::vector<std::string> command, std::vector<std::string> environment);

}  // namespace bridle::step
