// The agent's side of a job's follower; see checkpoint/follower.h. It lives in a cgroup beside the job's.
#pragma once

#include "agent/node.h"
#include "checkpoint/formats.h"

namespace bridle {

std::string follower_cgroup(const Node& node, const cgroup::Position& job);
// The mount namespace that it has made for the job.
Result<Fd> followers_mounts(const Node& node, const cgroup::Position& job);
void signal_follower(const Node& node, const cgroup::Position& job, checkpoint::FollowerSignal signal);
// Slow. Returns once it has closed its journal, and its cgroup has gone. Does nothing for a job that has
// none.
void stop_follower(const Node& node, const cgroup::Position& job);

}  // namespace bridle
