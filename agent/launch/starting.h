#pragma once

#include "agent/node.h"

namespace bridle {

// The job's first process is in place and under its limits.
void begin(Node& node, const JobPtr& job);

// Undoes a start. Without a `failure` it was only interrupted, and may be tried again.
void abandon_start(Node& node, const JobPtr& job, std::optional<Refusal> failure);

// Likewise, and the node is unhealthy. The job waits again if it may, and a part goes back to the controller.
void abandon_for_fault(Node& node, const JobPtr& job, const Fault& fault);
// For a job that has been ended meanwhile, or on a host that has begun to shut down. False if it is to go on.
bool abandon_if_unwanted(Node& node, const JobPtr& job);
Event failed_start_event(const Node& node, std::string_view cause);

// The BPF programs of the job's caller that do not govern `place`. The job may start when that cgroup has
// gone.
Status hold_callers_programs(const Node& node, Job& job, const cgroup::Group& place);

void start_clock(const Node& node, Job& job);

// For a job whose cgroups are ready, and that may have an image to go on from.
void look_for_image(Node& node, const JobPtr& job);

}  // namespace bridle
