// A job for CRIU runs under a tiny init, in a PID namespace of its own.
#pragma once

#include "agent/accounting/measure.h"

namespace bridle::agent {

// The first process of a job that has just been started under an init.
Status find_leader_under_init(Accounting& accounting, Job& job);

// Lets the init reap it, once it has exited.
void release_leader(Job& job);

// For a job that has been restored.
Status take_leader(Accounting& accounting, Job& job, const std::optional<ProcessRef>& init,
                   const std::optional<ProcessRef>& leader);

}  // namespace bridle::agent
