#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "common/util/fields.h"
#include "common/util/units.h"

// What jobs hold of a node, and how much of it one user's may.
namespace bridle {

struct Resources {
  Cpus slots;
  Bytes memory;
  int64_t gpus = 0;

  Resources& operator+=(const Resources& more) {
    return *this = {slots + more.slots, memory + more.memory, gpus + more.gpus};
  }
  bool operator==(const Resources&) const = default;
  BRIDLE_FIELDS(slots, memory, gpus);
};

// A job with half a node's memory or GPUs keeps others from half the node, however few its slots.
inline Cpus slots_held(const Resources& demand, const Resources& node) {
  const auto like_share = [&](int64_t held, int64_t all) {
    const double share = all > 0 ? std::min(static_cast<double>(held) / static_cast<double>(all), 1.0) : 0;
    return Cpus{static_cast<int64_t>(share * static_cast<double>(node.slots.milli))};
  };
  return std::max(
      {demand.slots, like_share(demand.memory.count, node.memory.count), like_share(demand.gpus, node.gpus)});
}

// On all of one user's jobs on a node together.
struct Totals {
  Cpus cpus = Cpus::max();
  Cpus slots = Cpus::max();
  Bytes memory = Bytes::max();
  int64_t gpus = kUnlimitedCount;
  Bytes images = Bytes::max();

  [[nodiscard]] bool needs_cgroup() const { return cpus != Cpus::max() || memory != Bytes::max(); }
  bool operator==(const Totals&) const = default;
  BRIDLE_FIELDS(cpus, slots, memory, gpus, images);
};

// With neither users nor groups it holds for everyone.
struct TotalsRule {
  std::vector<std::string> users;
  std::vector<std::string> groups;
  Totals totals;

  bool operator==(const TotalsRule&) const = default;
  BRIDLE_FIELDS(users, groups, totals);
};

}  // namespace bridle
