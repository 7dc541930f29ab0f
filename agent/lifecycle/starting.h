#pragma once

#include "agent/lifecycle/lifecycle.h"

namespace bridle::agent {

// The job's first process is in place and under its limits.
void begin(Lifecycle& lifecycle, const JobPtr& job);

// Undoes a start. Without a `failure` it was only interrupted, and may be tried again.
void abandon_start(Lifecycle& lifecycle, const JobPtr& job, std::optional<Refusal> failure);

// Likewise, and the node is unhealthy. The job waits again if it may, and a part goes back to the controller.
void abandon_for_fault(Lifecycle& lifecycle, const JobPtr& job, const Fault& fault);
// For a job that has been ended meanwhile, or on a host that has begun to shut down. False if it is to go on.
bool abandon_if_unwanted(Lifecycle& lifecycle, const JobPtr& job);
Event failed_start_event(const Core& core, std::string_view cause);

// The BPF programs of the job's caller that do not govern `place`. The job may start when that cgroup has
// gone.
Status hold_callers_programs(const Core& core, Job& job, const cgroup::Group& place);

void start_clock(const Accounting& accounting, Job& job);

// For a job whose cgroups are ready, and that may have an image to go on from.
void look_for_image(Lifecycle& lifecycle, const JobPtr& job);

// Whether a start must: the job may have an image, or a place for images to claim.
bool may_have_image(const Job& job);

// Likewise for any job for CRIU, which needs a follower.
bool starts_by_operation(const Job& job);

// CRIU restores a job from inside its cgroups, so those have room to spare until it has gone.
Limits limits_while_starting(const Job& job);

}  // namespace bridle::agent
