#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/formats/credentials.h"
#include "common/model/limits.h"

// What the agent remembers of processes.
namespace bridle {

// Names one process for the length of a boot, as a pid alone does not.
struct ProcessRef {
  pid_t pid = 0;
  int64_t start_ticks = 0;

  bool operator==(const ProcessRef&) const = default;
  BRIDLE_FIELDS(pid, start_ticks);
};

struct NamespaceRef {
  std::string kind;  // as in /proc/PID/ns
  uint64_t inode = 0;
  BRIDLE_FIELDS(kind, inode);
};

// What a child would inherit from the caller, and a spawned job must therefore be given.
struct Surroundings {
  std::vector<Rlimit> rlimits;
  int nice = 0;
  int scheduling_policy = 0;
  mode_t umask = 0;
  int oom_score_adj = 0;
  uint64_t capability_bound = 0;
  CoreList affinity;
  BRIDLE_FIELDS(rlimits, nice, scheduling_policy, umask, oom_score_adj, capability_bound, affinity);
};

}  // namespace bridle
