#pragma once

#include "agent/node.h"

namespace bridle {

// Watches the leader and the kernel's alarms. It may be repeated, and must be after a change of limits.
void watch_processes(Node& node, const JobPtr& job);

std::unique_ptr<WatchedAlarm> watch_alarm(Node& node, Result<cgroup::Alarm> alarm,
                                          std::function<void()> action);

}  // namespace bridle
