#pragma once

#include <string>

#include "bpf/sampler.h"

// Reads what the /proc sampler needs from /proc and from cgroup files.
namespace bridle {

// The counters that a parent takes over from the children that it reaps.
struct Inherited {
  int64_t minor_faults = 0;
  int64_t major_faults = 0;
  int64_t read_bytes = 0;
  int64_t written_bytes = 0;

  Inherited& operator+=(const Inherited& other);
};

struct ProcessReading {
  ProcessUsage usage;
  uint64_t start_ticks = 0;  // tells it from a later process with the same pid
  std::optional<Bytes> peak_memory;
  Inherited with_children;
  bool has_io = false;
  int wait_status = 0;  // of a zombie
};

// Nothing if the process has been reaped.
std::optional<ProcessReading> read_process(pid_t pid);

struct MemoryReading {
  Bytes memory;  // anonymous and shared
  std::optional<Bytes> swap;
};

std::optional<MemoryReading> read_memory(const std::string& directory);
// The path by which the kernel's log names a cgroup: what follows the mount point.
std::string path_in_hierarchy(const std::string& directory);

}  // namespace bridle
