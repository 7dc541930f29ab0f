#pragma once

#include "agent/accounting/measure.h"

// Looks at each job now and then, for its history and for how long its threads wait for a CPU.
namespace bridle::agent {

// Goes on for as long as the job is active.
void keep_history(Accounting& accounting, Job& job);

// Adds the final CPU time, for a job that lived long enough to have other points.
void close_history(JobRecord& record);

}  // namespace bridle::agent
