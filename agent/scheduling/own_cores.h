// Gives each of the cluster's jobs that has whole slots as many cores of its own.
#pragma once

#include "agent/scheduling/scheduler.h"

namespace bridle::agent {

// By bridle-step, so that an agent which stands alone does not load hwloc.
void read_topology(Scheduler& scheduler);

// For a job that is being admitted. Empty if it is to have none, or too few are free.
CoreList choose_own_cores(const Scheduler& scheduler, const Job& job);

// Moves the jobs whose slots have changed, or whose cores another took while they were preempted.
void review_cores(Scheduler& scheduler);

}  // namespace bridle::agent
