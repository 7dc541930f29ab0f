#pragma once

#include "agent/core/core.h"

namespace bridle::agent {

// What ties a job to its caller: the job of Slurm's that it is a guest in, and the pipes that relay its
// streams.

// By the cgroups' names alone, which a user can choose.
bool is_in_slurm_job(const cgroup::Position& position);
// Also by their owner, who must be root.
bool is_held_by_slurm(const cgroup::Layout& layout, const cgroup::Position& position);
// The cgroups of a caller that is held by Slurm, unless a user controls one of them.
Result<std::shared_ptr<const cgroup::Group>> place_for_guest(const cgroup::Layout& layout,
                                                             const cgroup::Position& caller);
// Slow. Where a process is in the v1 hierarchy of devices, which Bridle has no part in.
std::optional<std::string> device_cgroup_of(pid_t pid);
// Those that a spawned process joins.
std::vector<std::string> v1_cgroups_of(const Core& core, const Job& job);

// A path for each standard stream, or "". None if no `bridle run` is there to relay them.
std::vector<std::string> relayed_streams(const Origin& origin);

// Takes out of a guest's limits its devices, which are Slurm's to grant, and whatever the site has added that
// cannot be enforced beneath Slurm's cgroups. Returns what to say of it.
std::vector<std::string> leave_to_slurm(const cgroup::Group& place, const Limits& asked, Limits& limits);

}  // namespace bridle::agent
