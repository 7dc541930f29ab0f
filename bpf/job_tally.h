#pragma once

#include <unordered_map>
#include <vector>

#include "bpf/programs/layout.h"
#include "bpf/sampler.h"

namespace bridle {

std::optional<LeaderExit> leader_exit_of(const ExitStatus& status);

// Makes a measurement of what the kernel has added up for a job and the rows of its live threads. Read the
// totals before the rows: a thread that exits in between is then missed once, and never counted twice.
class JobTally {
 public:
  explicit JobTally(const JobTotals& totals);

  void add(const TaskRow& row);
  Measurement finish(const SharedSettings& settings) &&;

 private:
  struct Threaded {
    TaskRow sum{};
    int64_t threads = 0;
  };

  void add_process(const TaskRow& row, int64_t threads);

  JobTotals totals_;
  std::vector<ProcessUsage> processes_;
  std::unordered_map<pid_t, Threaded> threaded_;  // a process with one thread goes straight to `processes_`
};

}  // namespace bridle
