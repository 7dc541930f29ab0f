#pragma once

#include "common/model/usage.h"
#include "enforce/cgroup/group.h"

// A job's counters, the same on both layouts. What cannot be read is absent.
namespace bridle::cgroup {

// Sets the CPU times, and memory, cache and swap.
void read_usage(const Group& job, Usage& usage);
std::optional<Duration> cpu_time(const Group& job);

// How many of the job's own processes the kernel has killed for memory, whoever's limit was the cause.
int64_t oom_kills(const Group& job);
bool reached_memory_limit(const Group& job);
// A lower bound on the most that the kernel has held for the job, as in pipes and page tables. Cgroup v2
// keeps no peak of it, so there it is what is held now.
Bytes kernel_memory(const Group& job);
// How many forks have failed for a limit on tasks.
int64_t refused_forks(const Group& job);

// The CPUs that the group's processes may run on.
CoreList usable_cores(const Group& group);
// From a list such as "0-3,8" in a file; empty if there is no such file.
CoreList read_cores(const std::string& path);

}  // namespace bridle::cgroup
