#pragma once

#include "common/util/units.h"
#include "enforce/cgroup/group.h"

namespace bridle::cgroup {

// Page cache included.
struct Reclaimed {
  Bytes freed;
  Bytes resident;
  std::optional<std::string> shortfall;  // why the rest could not go, where that is known
};

// Pushes out as much of a job's memory as the kernel will. It takes as long as the disk does.
Result<Reclaimed> reclaim(const Group& job);

}  // namespace bridle::cgroup
