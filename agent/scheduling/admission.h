#pragma once

#include "agent/scheduling/scheduler.h"

namespace bridle::agent {

// Finds the job a place and its limits, stores it, and starts or queues it. If the token has made a job
// before, the answer is that job's id.
void accept(Scheduler& scheduler, Application application, std::function<void(Result<JobId>)> done);

}  // namespace bridle::agent
