#pragma once

#include "agent/checkpoint/checkpoints.h"

namespace bridle::agent {

// The part of a start that looks for the job's image, and goes on from it.

// For a job whose cgroups are ready. `launch` starts its command, if that is what it needs.
void restore_if_saved(Checkpoints& checkpoints, const JobPtr& job, const std::function<void()>& launch);
// Kills a job whose pager and its watchdog have both been killed, since it has zeros for some of its memory.
void watch_pager(Lifecycle& lifecycle, const JobPtr& job);

}  // namespace bridle::agent
