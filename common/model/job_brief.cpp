#include "common/model/job_brief.h"

namespace bridle {

JobBrief brief_of(const JobRecord& record) {
  const Limits& limits = record.limits;
  const auto unless_unlimited = []<typename T>(const std::optional<T>& limit) {
    return limit == T::max() ? std::nullopt : limit;
  };
  return {.id = record.id,
          .name = record.name,
          .user = record.user,
          .uid = record.uid,
          .state = record.comes_back ? JobState::kQueued : record.state,
          .reason = record.reason,
          .exit_code = record.exit_code,
          .signal = record.signal,
          .queue = record.queueing ? record.queueing->queue : std::nullopt,
          .bank = record.queueing ? record.queueing->bank : std::nullopt,
          .nodes = record.nodes,
          .node_count = record.node_count.value_or(1),
          .slots = slots_of(limits),
          .memory = unless_unlimited(limits.memory),
          .gpus = limits.gpus,
          .wall_time = unless_unlimited(limits.wall_time),
          .wall = record.usage.wall,
          .cpu = record.usage.cpu,
          .submitted_at = record.submitted_at,
          .started_at = record.started_at,
          .ended_at = record.ended_at,
          .program = record.command.empty() ? std::nullopt : std::optional(record.command.front()),
          .directory = record.directory,
          .labels = record.labels,
          .array = record.array};
}

void redact(JobBrief& brief) {
  brief.name = brief.program = brief.directory = std::nullopt;
  brief.labels.clear();
}

}  // namespace bridle
