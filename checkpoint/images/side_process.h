// A process that serves a job from the cgroup beside the job's own, and outlives this operation.
#pragma once

#include <functional>

#include "checkpoint/formats/formats.h"

namespace bridle::checkpoint {

sigset_t follower_signals();

// It has those signals blocked, and no descriptors but the standard ones and `kept`.
Result<pid_t> start_side_process(const Order& order, const char* name, std::vector<int> kept,
                                 const std::function<void()>& run);

}  // namespace bridle::checkpoint
