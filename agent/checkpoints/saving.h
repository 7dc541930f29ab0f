#pragma once

#include "agent/node.h"
#include "checkpoint/formats.h"

namespace bridle {

// Checkpoints of running jobs, one at a time for each.

// For a verdict to checkpoint or to vacate. Whoever is in the job's `awaiting_save` hears how it went.
void save_job(Node& node, const JobPtr& job, const Verdict& verdict);
// For a job that has begun to run, or been taken up.
void keep_saving(Node& node, const JobPtr& job);
void take_up_saves(Node& node, const JobPtr& job);

// For a job that `is_left_frozen`.
void let_go_of_frozen(Node& node, const JobPtr& job);
void thaw_frozen(Node& node, const JobPtr& job);

// Ends the save that is under way. If it failed, its verdict's fallback is carried out.
void close_save(Node& node, const JobPtr& job, const Status& saved);
void note_image(Node& node, Job& job, Verdict verdict, const checkpoint::Outcome& outcome);
void await_save(Job& job, SaveWaiter waiter);
void tell_awaiting_save(Job& job, const Status& saved);

}  // namespace bridle
