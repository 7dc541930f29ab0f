// Each checkpointable job has a follower: a process outside the job that notes in the journal which files the
// job writes, and holds the lock on its images. Like the job, it outlives the agent, which stops it with
// SIGTERM.
#pragma once

#include "checkpoint/images/image_store.h"

namespace bridle::checkpoint {

// The caller is in the job's mount namespace, and `proc` is the host's. For a restore, `image` is what the
// job goes on from. The journal so far is dropped.
Status start_follower(const Operation& operation, const Fd& proc, const Fd& lock, const Manifest* image);

// While the job is stopped. Returns the number of the segment that begins now, or 0 for a job with no
// follower.
Result<int64_t> cut_journal(const Order& order, const ImageStore& image_store, FollowerSignal how);
// Whether it has one.
bool signal_follower(const Order& order, FollowerSignal signal);

}  // namespace bridle::checkpoint
