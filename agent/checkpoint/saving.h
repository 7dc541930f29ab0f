#pragma once

#include "agent/checkpoint/checkpoints.h"
#include "checkpoint/formats/formats.h"

namespace bridle::agent {

// Checkpoints of running jobs, one at a time for each.

// For a verdict to checkpoint or to vacate. Whoever is in the job's `awaiting_save` hears how it went.
void save_job(Checkpoints& checkpoints, const JobPtr& job, const Verdict& verdict);
// For a job that has begun to run, or been taken up.
void keep_saving(Lifecycle& lifecycle, const JobPtr& job);
void take_up_saves(Checkpoints& checkpoints, const JobPtr& job);

// For a job that `is_left_frozen`.
void let_go_of_frozen(Lifecycle& lifecycle, const JobPtr& job);
void thaw_frozen(Lifecycle& lifecycle, const JobPtr& job);

// For the first of the job's `saves`.
void begin_save(Checkpoints& checkpoints, const JobPtr& job);
bool allows_live_copy(const Verdict& verdict);
// CRIU thaws only the cgroup that it is given. So for a dump a suspended job's freeze moves down to its leaf,
// where CRIU puts it back afterwards.
void freeze_leaf(const Core& core, const Job& job, bool frozen);
// Does what the verdict says of a job that cannot be saved.
void fall_back(Lifecycle& lifecycle, const JobPtr& job, Verdict verdict, const Error& cause);
// Ends the save that is under way. If it failed, its verdict's fallback is carried out.
void close_save(Checkpoints& checkpoints, const JobPtr& job, const Status& saved);
void note_image(Core& core, Job& job, Verdict verdict, const checkpoint::Outcome& outcome);
void await_save(Job& job, SaveWaiter waiter);
void tell_awaiting_save(Job& job, const Status& saved);

}  // namespace bridle::agent
