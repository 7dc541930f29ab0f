#pragma once

#include "agent/node.h"

namespace bridle {

// Tells the sampler of a job. The job's leader may be closed.
Status start_sampling(const Node& node, const cgroup::Group& group, const cgroup::Group* parent, int leader);

// Polls a sampler that needs it, for as long as there are jobs.
void keep_sampling(Node& node);

// Sets the wall time and the suspended time of the job's present run.
void read_clock(const Job& job, Usage& usage);

// Joins a sampler's figures with the cgroup's. It may run on a worker.
void combine_usage(const cgroup::Group& group, const std::optional<SampledUsage>& sampled, Usage& usage);

// Brings the records of live jobs up to this moment, off the loop. Other records pass through.
void measure(Node& node, std::vector<JobRecord> records, bool with_processes,
             std::function<void(std::vector<JobRecord>)> done);

}  // namespace bridle
