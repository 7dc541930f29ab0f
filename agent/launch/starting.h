#pragma once

#include "agent/node.h"

namespace bridle {

// The job's first process is in place and under its limits.
void begin(Node& node, const JobPtr& job);

// Undoes a start. Without a `failure` it was only interrupted, and may be tried again.
void abandon_start(Node& node, const JobPtr& job, std::optional<Refusal> failure);

void start_clock(const Node& node, Job& job);

// For a job whose cgroups are ready, and that may have an image to go on from.
void look_for_image(Node& node, const JobPtr& job);

}  // namespace bridle
