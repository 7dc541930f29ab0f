// Keeps the QueueIndex true. A job is filed again only when it changes, or something that it waits for does.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

Arrival arrival_of(const JobId& id, bool is_array);

// For a job that is new, or has changed or gone. Its dependents are filed again too.
void refile(Cluster& cluster, const ClusterJobPtr& job);
// After a change that may bear on any job, such as to a queue.
void refile_all(Cluster& cluster);
void wake_sleepers(Cluster& cluster);

// Files those. It may cancel some, whose own dependents are left for the next call.
void file_jobs(Cluster& cluster);

}  // namespace bridle::controller
