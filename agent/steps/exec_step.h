// A step is a command that runs in an allocation. The job's own command is its leader; one from `bridle exec`
// or `bridle launch` is a job that is nested in the allocation, with its owner's rights and environment.
#pragma once

#include "agent/core/core.h"
#include "common/proto/messages.h"

namespace bridle::agent {

// The job that is to run the step.
Result<Application> step_application(Core& core, const Job& allocation, const ExecRequest& request);

// From now on each step that ends is added to the record of its allocation.
void record_steps(Core& core);

}  // namespace bridle::agent
