// A job's CPU time and memory over its life, in a bounded number of points.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "common/util/fields.h"
#include "common/util/units.h"

namespace bridle {

struct UsagePoint {
  Time time;
  Duration cpu{};  // so far
  std::optional<Bytes> memory;
  BRIDLE_FIELDS(time, cpu, memory);
};

// Points are never closer than this in a history that has been thinned.
Duration point_spacing(Duration age);

// A history that has grown too long is thinned to half as many points, and keeps its peaks of memory.
void add_point(std::vector<UsagePoint>& history, UsagePoint point);

// The CPU time is interpolated, and the memory is that of the next point. Outside the history, its ends hold.
UsagePoint point_at(std::span<const UsagePoint> history, Time time);

}  // namespace bridle
