// What becomes of jobs when the host shuts down, and when it has started again.
#pragma once

#include "agent/lifecycle/lifecycle.h"

namespace bridle::agent {

// Saves the running jobs that can be saved, and ends the others. Call it until it returns true: only waiting
// jobs are left then.
bool wind_down(Lifecycle& lifecycle);

// For a job of an earlier boot. It waits to go on, or stays checkpointed, or ends.
void carry_over_reboot(Core& core, Job& job);

}  // namespace bridle::agent
