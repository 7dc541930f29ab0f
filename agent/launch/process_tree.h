#pragma once

#include "agent/state/process.h"
#include "enforce/cgroup/group.h"

// For `adopt`. A tree is a process and those of its descendants that share its cgroups: any that is elsewhere
// is in a job already, or under limits that someone meant it to have. All of this is slow.
namespace bridle::agent {

// The one user who is every uid of every process in the tree, if there is one.
Result<std::optional<uid_t>> owner_of_tree(const cgroup::Layout& layout, const ProcessRef& root,
                                           const cgroup::Position& origin);

struct Adoption {
  ProcessRef root;
  cgroup::Position origin;
  uid_t caller = 0;  // unless that is root, every process must be theirs
  std::vector<std::string> denied_devices;
  bool keep_affinity = true;
};

// Goes on until none is left to move, since the tree may fork meanwhile. Returns how many it moved. Each is
// checked as it is moved.
Result<int64_t> move_tree(const Adoption& adoption, const cgroup::Group& job);

// On kernels before 6.2, entering a cpuset would undo a `taskset`.
Status move_into_job(pid_t pid, const cgroup::Group& job, bool keep_affinity);

}  // namespace bridle::agent
