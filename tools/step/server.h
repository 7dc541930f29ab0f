// Starts the steps of a virtual node, as the agent does on a real one. It is one of the job's own processes,
// so its steps and their streams are saved with the job. Only the job can reach it.
#pragma once

#include "common/util/result.h"

namespace bridle::step {

// Its standard input is the socket that it listens on. It returns in each step's own process, with the wait
// status of that step.
Result<int> serve_steps();

// For a job on one node, which needs no server: its standard input is the connection of one step.
Result<int> serve_caller();

}  // namespace bridle::step
