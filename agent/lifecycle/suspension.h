#pragma once

#include "agent/lifecycle/lifecycle.h"

// A job is frozen for as long as it has any hold.
namespace bridle::agent {

// Changes the freezer and the job's clock at once, with those of its nested jobs. The caller stores the job,
// with `suspension_changed`.
void set_suspended(Core& core, const JobPtr& job, SuspendReason suspend_reason, bool held);
void suspension_changed(Lifecycle& lifecycle, const JobPtr& job);

// Makes the freezer and the clock agree with the job's suspend reasons and phase. A job that is ending is no
// longer suspended.
void apply_suspension(Core& core, const JobPtr& job);

// Calls `done(true)` when the kernel has frozen all the jobs, or they need not be frozen any more, and
// `done(false)` if that takes longer than `patience`. `timer` must live as long as the wait is wanted.
void await_frozen(Core& core, std::vector<JobPtr> jobs, Duration patience, Watch& timer,
                  std::function<void(bool)> done);

}  // namespace bridle::agent
