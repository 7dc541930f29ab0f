#pragma once

#include "agent/lifecycle/lifecycle.h"

namespace bridle::agent {

// Watches the leader and the kernel's alarms. It may be repeated, and must be after a change of limits.
void watch_processes(Lifecycle& lifecycle, const JobPtr& job);

std::unique_ptr<WatchedAlarm> watch_alarm(Core& core, Result<cgroup::Alarm> alarm,
                                          std::function<void()> action);

// Slurm does not see a guest's processes, so the guest ends when its `bridle run` does.
void tether(Lifecycle& lifecycle, const JobPtr& job);

}  // namespace bridle::agent
