#pragma once

#include "agent/core/core.h"
#include "bpf/sampler.h"

namespace bridle::agent {

struct Accounting {
  Core& core;
  const std::unique_ptr<Sampler> sampler;  // any thread may use it
  const std::optional<std::string> why_not_bpf;
  Watch poll_timer;
  Watch history_timer;
  Watch gpu_timer;
  bool is_metering_gpus = false;
  Instant next_point = Instant::max();  // of any job's history; min() while points are being taken
};

// Polls a sampler that needs it, for as long as there are jobs.
void keep_sampling(Accounting& accounting);

// Sets what the agent itself counts of the job's present run: its wall time, its suspended time, its waits
// for a CPU and its GPUs.
void read_clock(const Job& job, Usage& usage);

// Joins a sampler's figures with the cgroup's. It may run on a worker.
void combine_usage(const cgroup::Group& group, const std::optional<SampledUsage>& sampled, Usage& usage);

// Brings the records of live jobs up to this moment, off the loop. Other records pass through.
void measure(Accounting& accounting, std::vector<JobRecord> records, bool with_processes,
             std::function<void(std::vector<JobRecord>)> done);

}  // namespace bridle::agent
