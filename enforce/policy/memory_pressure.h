#pragma once

#include <span>

#include "enforce/policy/remedy.h"

// When tasks stall for memory, picks the job to give way before the kernel's OOM killer picks a process.
namespace bridle {

struct MemoryUser {
  JobId id;
  JobClass rank = JobClass::kNormal;
  Bytes memory;  // anonymous and shared
  bool dealt_with = false;
};

// The host's memory, or that of a cgroup with a limit around some jobs.
struct MemoryPool {
  std::string name;  // "the host", "the cgroup /user.slice"
  Bytes size;
  Bytes available;
  std::vector<MemoryUser> jobs;
};

// Nothing where no pool is short: a job that stalls at its own --mem harms no one else. A verdict that names
// no job says that the memory is held elsewhere.
std::optional<Verdict> judge_pressure(const MemoryPressureSettings& settings,
                                      std::span<const MemoryPool> pools);

}  // namespace bridle
