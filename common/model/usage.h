#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/util/fields.h"
#include "common/util/units.h"

// Throughout, an absent figure is unknown, which is not the same as zero.
namespace bridle {

// The rusage counters, of one process or summed over many.
struct Counters {
  std::optional<int64_t> minor_faults;
  std::optional<int64_t> major_faults;
  std::optional<int64_t> voluntary_switches;
  std::optional<int64_t> involuntary_switches;
  std::optional<Bytes> read;  // from storage, not from the page cache
  std::optional<Bytes> written;
  BRIDLE_FIELDS(minor_faults, major_faults, voluntary_switches, involuntary_switches, read, written);
};

struct ProcessUsage {
  pid_t pid = 0;
  std::string name;
  std::optional<Duration> cpu;
  std::optional<Bytes>
      memory;  // resident: now for a live process, at its highest for one that is named in Usage
  // The rest is known only of live processes.
  std::optional<pid_t> parent_pid;
  std::optional<std::string> state;  // as in ps: "R", "S", "D", "T"
  std::optional<int64_t> threads;
  Counters counters;
  BRIDLE_FIELDS(pid, name, cpu, memory, parent_pid, state, threads, counters);
};

// What a sampler adds to the cgroup's own totals, over every process that the job ever had.
struct SampledUsage {
  std::optional<int64_t> processes;
  Counters counters;
  std::optional<Bytes> peak_memory;  // anonymous and shared, of the whole job at one moment
  std::optional<Bytes> peak_swap;
  std::optional<double> memory_byte_seconds;
  std::optional<ProcessUsage> largest_process;
  std::optional<ProcessUsage> busiest_process;
  std::optional<ProcessUsage> oom_victim;  // the first that the kernel chose
  BRIDLE_FIELDS(processes, counters, peak_memory, peak_swap, memory_byte_seconds, largest_process,
                busiest_process, oom_victim);
};

// Of all a job's GPUs together, sampled each second.
struct GpuUsage {
  Duration sampled{};                 // GPU time, as far as their utilization was known
  Duration busy{};                    // of that
  std::optional<double> utilization;  // these two: at the last sample
  std::optional<Bytes> memory;
  std::optional<Bytes> peak_memory;
  std::optional<double> energy_joules;

  [[nodiscard]] std::optional<double> mean_utilization() const {
    return sampled > Duration(0) ? std::optional(to_seconds(busy) / to_seconds(sampled)) : std::nullopt;
  }
  BRIDLE_FIELDS(sampled, busy, utilization, memory, peak_memory, energy_joules);
};

// A job's usage includes that of the jobs nested in it.
struct Usage {
  std::optional<Duration> cpu;
  std::optional<Duration> user;
  std::optional<Duration> system;
  std::optional<Duration> wall;
  std::optional<Duration> suspended;
  std::optional<Bytes> memory;  // these three: now, or when the job ended
  std::optional<Bytes> cache;
  std::optional<Bytes> swap;
  std::optional<int64_t> leftover_processes;  // still there when the first process ended
  SampledUsage sampled;
  Duration suspended_by_owner{};  // it keeps its slots meanwhile, and so pays for them
  std::optional<GpuUsage> gpu;
  std::optional<Duration> cpu_wait;  // that its threads were ready to run, and had no CPU; an estimate
  BRIDLE_FIELDS(cpu, user, system, wall, suspended, memory, cache, swap, leftover_processes, sampled,
                suspended_by_owner, gpu, cpu_wait);
};

// The totals of a job that has been requeued. A sum is unknown if a part of it is.
Usage with_earlier_runs(Usage usage, const std::optional<Usage>& earlier);

}  // namespace bridle
