#pragma once

#include "agent/node.h"

namespace bridle {

// Judges the job's time limits now, and sets its timers for the next moment at which one could be reached.
void review_deadlines(Node& node, const JobPtr& job);

// Watches the leader and the kernel's alarms. It may be repeated, and must be after a change of limits.
void watch_processes(Node& node, const JobPtr& job);

// The time that the job has spent running.
Duration wall_time(const Job& job, Instant now);

std::unique_ptr<WatchedAlarm> watch_alarm(Node& node, Result<cgroup::Alarm> alarm,
                                          std::function<void()> action);

}  // namespace bridle
