// Makes jobs live: new ones, and those that are to run again.
#pragma once

#include "controller/model/call.h"
#include "controller/rounds/cluster.h"

namespace bridle::controller {

Result<ClusterJobPtr> job_of(const Cluster& cluster, const Principal& owner, const SubmitRequest& work);
// Whether the owner may have one more live job, and `size` more of the store.
Status check_quotas(Cluster& cluster, const JobRecord& record, Bytes size);

// Gives the record its files, from their patterns and the job's first node.
void name_files(ClusterJob& job);

// Stores a new job, in that row if one is given. Without `keeps_work` it can never be started.
void enqueue(Cluster& cluster, const ClusterJobPtr& job, const SubmitRequest& work, bool keeps_work = true,
             std::optional<int64_t> row = std::nullopt);

// A job that has ended, as it was then. Null if too little of it is kept to run it again.
Result<ClusterJobPtr> ended_job(Cluster& cluster, const JobId& id);
// An array that may have ended, with nothing more to run than before. The caller must give it something.
Result<ClusterJobPtr> reopen_array(Cluster& cluster, const JobId& id);
// Makes such a job live again, and with a task its array.
Status revive(Cluster& cluster, const ClusterJobPtr& job);

Call call_from(const Cluster& cluster, const std::string& node, const Principal& caller);

}  // namespace bridle::controller
