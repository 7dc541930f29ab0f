#pragma once

#include "agent/lifecycle/lifecycle.h"

// From the decision to end a job until its last process has gone.
namespace bridle::agent {

// Begins the end of a running job whose `kill_at` is set.
void stop_job(Lifecycle& lifecycle, const JobPtr& job);

void on_leader_exit(Lifecycle& lifecycle, const JobPtr& job);

// Moves an ending job on if it is empty or its grace is over.
void look_at_ending(Lifecycle& lifecycle, const JobPtr& job);

// Names the processes that have outlived SIGKILL for long enough to be stuck.
std::optional<std::string> stuck_processes(const Job& job);

// The foreground command mirrors a stop of its job, and then needs waking with it.
void continue_foreground(const Job& job);

}  // namespace bridle::agent
