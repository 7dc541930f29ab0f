#pragma once

#include "agent/lifecycle/lifecycle.h"

namespace bridle::agent {

// Gives a job new limits, and narrows those of the jobs nested in it where the kernel demands that. If any of
// it fails, the old limits are put back. The job's limits must not be in flux.
void change_limits(Lifecycle& lifecycle, const JobPtr& job, const Limits& limits,
                   std::function<void(Status)> done);

// Likewise for the cap that a policy puts on its CPU rate. The job's own limits stay as they are.
void change_throttle(Lifecycle& lifecycle, const JobPtr& job, std::optional<Cpus> cap,
                     std::function<void(Status)> done);

// Likewise for the cores that the node has chosen for it.
void change_cores(Lifecycle& lifecycle, const JobPtr& job, const CoreList& cores,
                  std::function<void(Status)> done);

// Its own limits, with a policy's cap and with those cores.
Limits limits_in_force(const Job& job);

// Writes the limits of the job's record to the kernel again, after a restore or a change that was cut short.
void restore_limits(Lifecycle& lifecycle, const JobPtr& job);

// The tightest limits of the jobs that this one is, or is nested in.
Limits limits_around(const Core& core, JobPtr job);

}  // namespace bridle::agent
