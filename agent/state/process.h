#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "checkpoint/credentials.h"
#include "common/base/limits.h"

// What the agent remembers of processes.
namespace bridle {

// Names one process for the length of a boot, as a pid alone does not.
struct ProcessRef {
  pid_t pid = 0;
  int64_t start_ticks = 0;

  bool operator==(const ProcessRef&) const = default;
  static void fields(auto& self, auto&& field) {
    field("pid", self.pid);
    field("start_ticks", self.start_ticks);
  }
};

struct NamespaceRef {
  std::string kind;  // as in /proc/PID/ns
  uint64_t inode = 0;

  static void fields(auto& self, auto&& field) {
    field("kind", self.kind);
    field("inode", self.inode);
  }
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

  static void fields(auto& self, auto&& field) {
    field("rlimits", self.rlimits);
    field("nice", self.nice);
    field("scheduling_policy", self.scheduling_policy);
    field("umask", self.umask);
    field("oom_score_adj", self.oom_score_adj);
    field("capability_bound", self.capability_bound);
    field("affinity", self.affinity);
  }
};

}  // namespace bridle
