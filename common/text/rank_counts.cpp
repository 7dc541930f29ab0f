#include "common/text/rank_counts.h"

#include "common/text/unit_text.h"

namespace bridle {

Result<std::vector<int64_t>> lay_out_ranks(const RankRoom& room, std::optional<int64_t> tasks,
                                           std::optional<int64_t> tasks_per_node) {
  const int64_t on_each = tasks_per_node.value_or(room.slots);
  if (on_each < 1 || tasks.value_or(1) < 1) {
    return fail("--tasks and --tasks-per-node take a number from 1");
  }
  if (on_each > room.slots) {
    return fail(
        "--tasks-per-node {} is more than the {} that job {} has on each node; submit it with more --slots",
        on_each, counted(room.slots, "slot"), room.job.text);
  }
  const int64_t total = tasks.value_or(on_each * room.nodes);
  if (total > on_each * room.nodes) {
    return fail("--tasks {} is more than job {} has room for: {} with {} on each; submit it with more {}",
                total, room.job.text, counted(room.nodes, "node"),
                counted(on_each, tasks_per_node ? "task" : "slot"),
                tasks_per_node ? "--nodes" : "--slots or --nodes");
  }
  const int64_t count = tasks_per_node ? (total + on_each - 1) / on_each : std::min(total, room.nodes);
  std::vector<int64_t> ranks(count);
  for (int64_t index = 0; index < count; ++index) {
    ranks[index] = tasks_per_node ? std::min(on_each, total - index * on_each)
                                  : total / count + (index < total % count ? 1 : 0);
  }
  return ranks;
}

}  // namespace bridle
