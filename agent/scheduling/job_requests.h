#pragma once

#include "agent/scheduling/scheduler.h"

// The node's jobs as the room policy sees them.
namespace bridle::agent {

struct LocalRequests {
  std::vector<JobPtr> jobs;
  std::vector<LocalRequest> facts;  // in the same order
  std::set<JobPtr> last_seen;       // of the lines that have more

  void add(const Core& core, const JobPtr& job);
};

// The top-level jobs, with the first `depth` of each line. Those that are queued are left out while they may
// not start, as during a drain.
LocalRequests local_requests(const Launcher& launcher, size_t depth);

// Three quarters of the agent's descriptors are for jobs, and the rest for connections.
int64_t most_jobs_with_descriptors();

Resources demand_of(const Core& core, const Job& job, const Limits& limits);

// Refuses a job that has to fit, and would not even on an empty node.
Status check_could_fit(const Scheduler& scheduler, const Job& job, const Limits& limits);

}  // namespace bridle::agent
