#pragma once

#include "agent/node.h"

// Puts back processes that have been moved out of their job.
namespace bridle {

[[nodiscard]] Watch watch_for_strays(Node& node);

// Slow. Returns the pids that it moved.
std::vector<pid_t> return_strays(const Node& node, const std::vector<Stray>& strays,
                                 const cgroup::Group& group);

void note_strays(Node& node, const Job& job, const std::vector<pid_t>& pids);

}  // namespace bridle
