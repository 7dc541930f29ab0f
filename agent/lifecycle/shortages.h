#pragma once

#include "agent/lifecycle/lifecycle.h"

// Notices when the kernel has enforced a limit on memory or tasks.
namespace bridle::agent {

void watch_for_shortages(Lifecycle& lifecycle, const JobPtr& job);

// Ends whichever job is to blame, if one of this job's processes was killed for memory, and notes refused
// forks.
void judge_shortages(Lifecycle& lifecycle, const JobPtr& job);
// Where v2 would kill for it, v1 refuses a memory limit under what the job holds, and keeps the higher one.
void end_if_over_memory_limit(Lifecycle& lifecycle, const Job& job);

}  // namespace bridle::agent
