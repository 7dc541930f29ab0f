#pragma once

#include "tools/client/client.h"

namespace bridle::cli {

// Hands over this node's jobs and the cluster's, oldest first. There may be millions, so it holds only a page
// of each. If the controller does not answer, it says so and goes on without it.
Status visit_jobs(const ListRequest& request, const std::function<Status(JobRecord&&)>& visit);

// Those tasks of an array or a range that are jobs, in order: the live ones, or `all`.
Status visit_tasks(const JobRecord& array, bool all, const std::function<Status(JobRecord&&)>& visit);

}  // namespace bridle::cli
