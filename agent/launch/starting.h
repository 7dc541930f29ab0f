#pragma once

#include "agent/node.h"

namespace bridle {

// The job's first process is in place and under its limits.
void begin(Node& node, const JobPtr& job);

// Undoes a start. Without a `failure` it was only interrupted, and may be tried again.
void abandon_start(Node& node, const JobPtr& job, std::optional<Refusal> failure);

}  // namespace bridle
