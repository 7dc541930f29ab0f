#pragma once

#include "agent/lifecycle/lifecycle.h"

// Puts back processes that have been moved out of their job.
namespace bridle::agent {

[[nodiscard]] Watch watch_for_strays(Lifecycle& lifecycle);

// Slow. Returns the pids that it moved.
std::vector<pid_t> return_strays(const Core& core, const std::vector<Stray>& strays,
                                 const cgroup::Group& group);

void note_strays(Lifecycle& lifecycle, const Job& job, const std::vector<pid_t>& pids);

}  // namespace bridle::agent
