// The agent's side of a job's follower, pager and gateway; see checkpoint/files/follower.h, checkpoint/paging
// and checkpoint/gateway. They live in cgroups beside the job's, the first two in the same.
#pragma once

#include "agent/core/core.h"
#include "checkpoint/formats/formats.h"

namespace bridle::agent {

std::string follower_cgroup(const Core& core, const cgroup::Position& job);
// Those that it holds for the job: its mounts and, for a virtual node, its network and host name.
Result<std::vector<Fd>> followers_namespaces(const Core& core, const Job& job);
void signal_follower(const Core& core, const cgroup::Position& job, checkpoint::FollowerSignal signal);
// Slow. Returns once it has closed its journal, and its cgroup has gone. Does nothing for a job that has
// none.
void stop_follower(const Core& core, const cgroup::Position& job);

// For a job whose pager, if it had one, has gone: why some of its memory never arrived.
std::optional<std::string> paging_fault(const Core& core, const cgroup::Position& job);

std::string gateway_cgroup(const Core& core, const cgroup::Position& job);
// Slow, and like `stop_follower`.
void stop_gateway(const Core& core, const cgroup::Position& job);

// Beside the job's own, so that stopping the agent's unit does not kill CRIU in mid-dump.
cgroup::Position operation_position(cgroup::Position job);

}  // namespace bridle::agent
