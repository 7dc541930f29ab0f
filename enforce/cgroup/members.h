#pragma once

#include <map>
#include <vector>

#include "common/util/units.h"
#include "enforce/cgroup/group.h"

// Acts on the processes of a job. All of it works on cgroup2 and needs no controller.
namespace bridle::cgroup {

enum class Reach { kOwnProcesses, kNestedJobsToo };

std::vector<pid_t> processes(const Group& job, Reach reach);
// Slow. How many of its threads, nested jobs' too, run or wait for a CPU or a disk.
int64_t load_of(const Group& job);

struct ThreadTimes {
  Duration ran{};
  Duration waited{};  // for a CPU, which includes the time that a cap held it back
};
// Slow. Of its first few hundred threads. Empty on a kernel without CONFIG_SCHED_INFO.
std::map<pid_t, ThreadTimes> thread_times(const Group& job);

// A cgroup that has vanished is empty.
bool is_populated(const Group& job);

// Moves a process, with its threads, in every hierarchy. It can wait many milliseconds for the kernel.
Status move_process(const Layout& layout, pid_t pid, const Position& destination);

// Asks for it: freezing takes effect once `is_frozen`.
Status set_frozen(const Group& job, bool frozen);
bool is_frozen(const Group& job);

// Reaches exactly the processes that exist now: none is missed through a fork, and none that a handler starts
// is hit. Returns how many there were.
Result<size_t> signal_all(const Group& job, Reach reach, const std::vector<int>& signals,
                          const std::vector<pid_t>& spared = {});
// Nested jobs too.
Status kill_all(const Group& job);

}  // namespace bridle::cgroup
