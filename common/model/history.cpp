#include "common/model/history.h"

#include <algorithm>

namespace bridle {
namespace {

constexpr size_t kMostPoints = 96;

}  // namespace

Duration point_spacing(Duration age) { return age / (kMostPoints / 2); }

void add_point(std::vector<UsagePoint>& history, UsagePoint point) {
  history.push_back(point);
  if (history.size() <= kMostPoints) {
    return;
  }
  const Duration spacing = point_spacing(point.time - history.front().time);
  std::vector<UsagePoint> kept;
  for (const UsagePoint& each : history) {
    if (kept.size() >= 2 && kept.back().time - kept[kept.size() - 2].time < spacing) {
      kept.back() = {each.time, each.cpu, std::max(each.memory, kept.back().memory)};
    } else {
      kept.push_back(each);
    }
  }
  history = std::move(kept);
}

UsagePoint point_at(std::span<const UsagePoint> history, Time time) {
  const auto next = std::ranges::lower_bound(history, time, {}, &UsagePoint::time);
  if (next == history.end()) {
    return {.time = time, .cpu = history.empty() ? Duration(0) : history.back().cpu};
  }
  const UsagePoint& before = next == history.begin() ? *next : *std::prev(next);
  const double share =
      next->time > before.time ? to_seconds(time - before.time) / to_seconds(next->time - before.time) : 0;
  return {time, before.cpu + scaled(next->cpu - before.cpu, share), next->memory};
}

}  // namespace bridle
