#pragma once

#include "agent/node.h"

// Notices when the kernel has enforced a limit on memory or tasks.
namespace bridle {

void watch_for_shortages(Node& node, const JobPtr& job);

// Ends whichever job is to blame, if one of this job's processes was killed for memory, and notes refused
// forks.
void judge_shortages(Node& node, const JobPtr& job);
// Where v2 would kill for it, v1 refuses a memory limit under what the job holds, and keeps the higher one.
void end_if_over_memory_limit(Node& node, const Job& job);

}  // namespace bridle
