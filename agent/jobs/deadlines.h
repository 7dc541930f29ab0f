#pragma once

#include "agent/node.h"
#include "enforce/policy/outlook.h"

namespace bridle {

// Acts on whatever has fallen due for the job and those nested in it: limits, stops and warnings. Then it
// sets their timers for the next moment at which anything could.
void review_deadlines(Node& node, const JobPtr& job);

// The time that the job has spent running, in this run.
Duration wall_time(const Job& job, Instant now);

// With the limits of the jobs that it is nested in.
Outlook outlook_of(const Node& node, const JobPtr& job);

}  // namespace bridle
