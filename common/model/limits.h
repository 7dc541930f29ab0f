#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/util/fields.h"
#include "common/util/units.h"

namespace bridle {

struct Rlimit {
  int resource = 0;  // RLIMIT_…
  int64_t soft = kUnlimitedCount;
  int64_t hard = kUnlimitedCount;

  bool operator==(const Rlimit&) const = default;
  BRIDLE_FIELDS(resource, soft, hard);
};

// In a request, an absent limit was not mentioned and max() asks for none. On a job, an absent limit does not
// apply, max() does not occur, and `slots` and `grace` are always present.
struct Limits {
  std::optional<Cpus> cpus;
  std::optional<Cpus> slots;
  CoreList cores;
  std::optional<Bytes> memory;
  std::optional<Bytes> swap;
  std::optional<int64_t> pids;
  std::optional<Bytes> io_rate;  // each second
  std::vector<Rlimit> rlimits;
  std::optional<Duration> cpu_time;
  std::optional<Duration> wall_time;
  std::optional<Time> stop_at;
  std::optional<Duration> grace;
  std::optional<int64_t> gpus;
  std::vector<std::string> devices;

  bool operator==(const Limits&) const = default;
  BRIDLE_FIELDS(cpus, slots, cores, memory, swap, pids, io_rate, rlimits, cpu_time, wall_time, stop_at, grace,
                gpus, devices);
};

constexpr Duration kDefaultGrace = std::chrono::seconds(10);

inline Cpus slots_of(const Limits& limits) {
  return limits.slots.value_or(limits.cpus && limits.cpus != Cpus::max() ? *limits.cpus : Cpus::whole(1));
}

}  // namespace bridle
