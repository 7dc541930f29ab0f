#pragma once

#include "agent/accounting/measure.h"

// A job's CPU time and memory over its life, in a bounded number of points.
namespace bridle::agent {

// Goes on for as long as the job is active.
void keep_history(Accounting& accounting, Job& job);

// Adds the final CPU time, for a job that lived long enough to have other points.
void close_history(JobRecord& record);

}  // namespace bridle::agent
