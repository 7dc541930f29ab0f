// What becomes of jobs when the host shuts down, and when it has started again.
#pragma once

#include "agent/node.h"

namespace bridle {

// Saves the running jobs that can be saved, and ends the others. Call it until it returns true: only waiting
// jobs are left then.
bool wind_down(Node& node);

// For a job of an earlier boot. It waits to go on, or stays checkpointed, or ends.
void carry_over_reboot(Node& node, Job& job);

// Whether the agent can start it with no caller there.
bool is_detached(const Job& job);

}  // namespace bridle
