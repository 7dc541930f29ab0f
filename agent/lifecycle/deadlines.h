#pragma once

#include "agent/lifecycle/lifecycle.h"
#include "enforce/policy/outlook.h"

namespace bridle::agent {

// Acts on whatever has fallen due for the job and those nested in it: limits, stops and warnings. Then it
// sets their timers for the next moment at which anything could.
void review_deadlines(Lifecycle& lifecycle, const JobPtr& job);

// With the limits of the jobs that it is nested in.
Outlook outlook_of(const Core& core, const JobPtr& job);

}  // namespace bridle::agent
