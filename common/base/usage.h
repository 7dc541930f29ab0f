#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "common/base/units.h"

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

  static void fields(auto& self, auto&& field) {
    field("minor_faults", self.minor_faults);
    field("major_faults", self.major_faults);
    field("voluntary_switches", self.voluntary_switches);
    field("involuntary_switches", self.involuntary_switches);
    field("read_bytes", self.read);
    field("write_bytes", self.written);
  }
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

  static void fields(auto& self, auto&& field) {
    field("pid", self.pid);
    field("name", self.name);
    field("cpu_usec", self.cpu);
    field("memory_bytes", self.memory);
    field("parent_pid", self.parent_pid);
    field("state", self.state);
    field("threads", self.threads);
    field("counters", self.counters);
  }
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

  static void fields(auto& self, auto&& field) {
    field("processes", self.processes);
    field("counters", self.counters);
    field("peak_memory_bytes", self.peak_memory);
    field("peak_swap_bytes", self.peak_swap);
    field("memory_byte_seconds", self.memory_byte_seconds);
    field("largest_process", self.largest_process);
    field("busiest_process", self.busiest_process);
    field("oom_victim", self.oom_victim);
  }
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

  static void fields(auto& self, auto&& field) {
    field("cpu_usec", self.cpu);
    field("user_usec", self.user);
    field("system_usec", self.system);
    field("wall_usec", self.wall);
    field("suspended_usec", self.suspended);
    field("memory_bytes", self.memory);
    field("cache_bytes", self.cache);
    field("swap_bytes", self.swap);
    field("leftover_processes", self.leftover_processes);
    field("sampled", self.sampled);
  }
};

// The totals of a job that has been requeued. A sum is unknown if a part of it is.
Usage with_earlier_runs(Usage usage, const std::optional<Usage>& earlier);

}  // namespace bridle
