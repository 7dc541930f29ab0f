#pragma once

#include "common/model/limits.h"
#include "enforce/cgroup/group.h"

namespace bridle::cgroup {

bool accounts_for_swap(const Group& group);
// Those that an I/O rate applies to, as "MAJOR:MINOR".
std::vector<std::string> disks();

// Whether a job in `place`, a parent cgroup or another job, can be held to these limits. The error names the
// option, the cause and the remedy.
Status check_enforceable(const Group& place, const Limits& limits);

// Writes each limit that differs from `previous`, and reads it back. Without `previous` it writes them all.
// Lowering memory waits for reclaim.
Status write_limits(const Group& job, const Limits& limits, const std::optional<Limits>& previous);

// The limits on CPUs, memory and swap of a parent cgroup, which may hold jobs already.
Status write_totals(const Group& parent, const Limits& limits);

}  // namespace bridle::cgroup
