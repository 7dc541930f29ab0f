#pragma once

#include "common/model/limits.h"
#include "enforce/cgroup/layout.h"

// Holds work that is done for a job, such as saving it, to limits like the job's on CPU and I/O. The work has
// a cgroup beside the job's, out of reach of the job's freezer and memory limit. All of this is slow.
namespace bridle::cgroup {

// The work's processes are in the cgroup2 directory of `side` already. `remove` clears up after them.
Status limit_side_work(const Layout& layout, const Position& side, const Limits& rates);
// Also lets go the I/O that is waiting.
Status unlimit_side_work(const Layout& layout, const Position& side);

}  // namespace bridle::cgroup
