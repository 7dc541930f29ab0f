#pragma once

#include "agent/scheduling/scheduler.h"

// Gives the parties of gangs their turns.
namespace bridle::agent {

// Repacks the gangs, after any change in them, in the jobs beside them or in the settings. An agent that is
// stopping lets them all run.
void review_gangs(Scheduler& scheduler);

}  // namespace bridle::agent
