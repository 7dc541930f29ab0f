#pragma once

#include <sys/types.h>

#include "common/util/units.h"

namespace bridle {

// Empty if it cannot be read. A pid of 0 is the caller.
CoreList affinity_of(pid_t pid);

// Keeps a thread to those of `cores` that its cpuset allows. If there are none, it keeps what it has.
void narrow_affinity(pid_t pid, const CoreList& cores);

}  // namespace bridle
