#pragma once

#include "agent/lifecycle/lifecycle.h"

// From a job's last process to its final record, and the removal of all else.
namespace bridle::agent {

// Makes the record final, with whatever usage and exit status it has by now.
void conclude(Lifecycle& lifecycle, const JobPtr& job);
// The same, without the change of phase.
void finalise_record(Core& core, Job& job);

// Takes a job out of the table, once the store and the kernel are done with it.
void release(Lifecycle& lifecycle, const JobPtr& job);

// For a step that has failed: runs the phase's entry action again in a while.
void retry_phase(Lifecycle& lifecycle, const JobPtr& job);

}  // namespace bridle::agent
