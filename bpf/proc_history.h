#pragma once

#include <map>

#include "bpf/oom_log.h"
#include "bpf/proc_files.h"

namespace bridle {

// One look at a job.
struct JobReading {
  Instant time;                               // when it began
  std::map<pid_t, ProcessReading> processes;  // with the leader's zombie
  std::optional<MemoryReading> memory;
  std::optional<LeaderExit> leader_exit;
};

// What successive readings prove about a job. It misses what happens between them, and counts nothing twice.
class ProcHistory {
 public:
  // Ignores a reading that is older than the last.
  void add(JobReading reading);
  // `in_cgroup`: the kernel named this job's memory cgroup, or one beneath it.
  void add(const OomKill& kill, bool in_cgroup);

  [[nodiscard]] Measurement measurement(bool with_peaks) const;

 private:
  void add_memory(const JobReading& reading);
  void add_departures(const JobReading& reading);
  void add_process(const ProcessReading& process);
  void update_counters();

  JobReading last_;
  Inherited departed_;  // of processes that no process of the job will reap
  SampledUsage usage_;
};

}  // namespace bridle
