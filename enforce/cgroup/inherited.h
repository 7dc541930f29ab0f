#pragma once

#include "common/model/limits.h"
#include "enforce/cgroup/group.h"

// Reads the limits of cgroups that others made.
namespace bridle::cgroup {

// The tightest limits that a process would shed by moving from `origin` into `destination`.
Result<Limits> limits_left_behind(const Position& origin, const Group& destination);

// The tightest limits at `position` and above it.
Limits limits_at(const Layout& layout, const Position& position);
std::optional<Cpus> cpu_cap_at(const Layout& layout, const std::string& path);

struct Enclosure {
  std::string path;
  Bytes limit;
  Bytes held;  // anonymous and shared
};
// The memory cgroups at and above `path` that have a limit.
std::vector<Enclosure> memory_enclosures(const Layout& layout, std::string path);

}  // namespace bridle::cgroup
