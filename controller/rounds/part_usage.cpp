#include "controller/rounds/part_usage.h"

#include <algorithm>

#include "common/model/efficiency.h"

namespace bridle::controller {

void add_up_usage(const ClusterRuntimeState& runtime, JobRecord& record) {
  std::optional<Usage> sum;
  record.node_usage.clear();
  for (const Part& part : runtime.parts) {
    if (!part.has_begun()) {
      continue;
    }
    const Usage& own = part.record->usage;
    Usage usage = with_earlier_runs(own, sum);
    if (sum) {
      usage.wall = std::max(own.wall, sum->wall);
      usage.suspended = std::max(own.suspended, sum->suspended);
      usage.suspended_by_owner = std::max(own.suspended_by_owner, sum->suspended_by_owner);
      usage.memory = own.memory && sum->memory ? std::optional(*own.memory + *sum->memory) : std::nullopt;
    }
    sum = std::move(usage);
    if (runtime.nodes > 1) {
      record.node_usage.push_back(node_usage(part.node, own));
    }
  }
  record.usage = with_earlier_runs(sum.value_or(Usage()), runtime.earlier_runs);
}

void add_histories(const ClusterRuntimeState& runtime, JobRecord& record) {
  std::vector<std::span<const UsagePoint>> histories;
  for (const Part& part : runtime.parts) {
    if (part.has_begun() && !part.record->history.empty()) {
      histories.emplace_back(part.record->history);
    }
  }
  if (histories.empty()) {
    return;
  }
  // A node that sleeps has few points, so the times are those of the one with the most, and after its
  // end those of the one that ran longest.
  const auto longest = *std::ranges::max_element(histories, {}, &std::span<const UsagePoint>::size);
  std::vector<UsagePoint> points(longest.begin(), longest.end());
  const auto latest =
      *std::ranges::max_element(histories, {}, [](auto history) { return history.back().time; });
  std::ranges::copy_if(latest, std::back_inserter(points),
                       [&](const UsagePoint& point) { return point.time > longest.back().time; });
  std::erase_if(record.history, [&](const UsagePoint& point) { return point.time >= longest.front().time; });
  for (const UsagePoint& each : points) {
    UsagePoint sum{.time = each.time,
                   .cpu = runtime.earlier_runs.value_or(Usage()).cpu.value_or(Duration(0))};
    for (const auto history : histories) {
      const UsagePoint own = point_at(history, each.time);
      sum.cpu += own.cpu;
      sum.memory = std::max(sum.memory, own.memory);
    }
    add_point(record.history, sum);
  }
}

}  // namespace bridle::controller
