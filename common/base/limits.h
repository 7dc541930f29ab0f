#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/base/units.h"

// A struct that is sent or stored lists its members once, in `fields`, under their names in bridle.proto.
namespace bridle {

struct Rlimit {
  int resource = 0;  // RLIMIT_…
  int64_t soft = kUnlimitedCount;
  int64_t hard = kUnlimitedCount;

  bool operator==(const Rlimit&) const = default;
  static void fields(auto& self, auto&& field) {
    field("resource", self.resource);
    field("soft", self.soft);
    field("hard", self.hard);
  }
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
  static void fields(auto& self, auto&& field) {
    field("millicpus", self.cpus);
    field("millislots", self.slots);
    field("cores", self.cores);
    field("memory_bytes", self.memory);
    field("swap_bytes", self.swap);
    field("pids", self.pids);
    field("io_rate_bytes", self.io_rate);
    field("rlimits", self.rlimits);
    field("cpu_time_usec", self.cpu_time);
    field("wall_time_usec", self.wall_time);
    field("stop_at_usec", self.stop_at);
    field("grace_usec", self.grace);
    field("gpus", self.gpus);
    field("devices", self.devices);
  }
};

constexpr Duration kDefaultGrace = std::chrono::seconds(10);

inline Cpus slots_of(const Limits& limits) {
  return limits.slots.value_or(limits.cpus && limits.cpus != Cpus::max() ? *limits.cpus : Cpus::whole(1));
}

}  // namespace bridle
