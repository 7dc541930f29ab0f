#include "controller/schedule/job_request.h"

#include "enforce/policy/gangs.h"

namespace bridle::controller {
namespace {

void add_time_left(const ClusterJob& job, Time now, JobRequest& request) {
  constexpr Duration kOverdue = std::chrono::seconds(1);
  const ClusterRuntimeState& runtime = job.runtime;
  const JobRecord& record = job.record;
  // Its node may have added limits of its own.
  const Limits& limits = job.is_placed() && runtime.parts.front().has_begun()
                             ? runtime.parts.front().record->limits
                             : record.limits;
  const auto known = [](const std::optional<Duration>& figure) { return figure.value_or(Duration(0)); };
  request.ran_for = job.is_placed() ? now - runtime.attempt_began : Duration(0);
  request.grace = limits.grace.value_or(kDefaultGrace);
  // The running time of a gang, or of a job that its node has suspended, says little about when it ends.
  const bool is_paused = runtime.desired.phase == DesiredPhase::kRun && job.is_set_aside();
  if (limits.wall_time && limits.wall_time != Duration::max() && !request.gang && !is_paused) {
    const bool goes_on = job.is_placed() ? runtime.desired.image_generation > 0 : record.image.has_value();
    request.duration = *limits.wall_time -
                       (goes_on ? known(runtime.charged.wall) - record.forgiven().wall : Duration(0)) -
                       request.ran_for + known(record.usage.suspended) - known(runtime.charged.suspended);
  }
  if (limits.stop_at && limits.stop_at != Time::max()) {
    request.duration = std::min(request.duration, *limits.stop_at - now);
  }
  if (request.duration < Duration(0)) {
    request.grace = std::max(request.grace + std::exchange(request.duration, Duration(0)), kOverdue);
  }
}

}  // namespace

JobRequest request_of(const ClusterJob& job, Time now) {
  const JobRecord& record = job.record;
  const ClusterRuntimeState& runtime = job.runtime;
  const Limits& limits = record.limits;
  const DesiredPhase phase = runtime.desired.phase;
  const bool is_shared = record.sharing.saving.directory.has_value();
  JobRequest request{
      .id = record.id,
      .owner = {runtime.owner.uid, runtime.owner.user, runtime.owner.groups},
      .nodes = runtime.nodes,
      .demand = {record.sharing.is_gang() ? width_of(slots_of(limits), limits.cores) : slots_of(limits),
                 limits.memory == Bytes::max() ? Bytes{0} : limits.memory.value_or(Bytes{0}),
                 limits.gpus.value_or(0)},
      .features = runtime.features,
      .cores = limits.cores,
      .devices = limits.devices,
      .interactive = runtime.interactive,
      .rank = record.sharing.rank(),
      .preempt_mode = record.sharing.preempt_mode(StopCause::kPreemption),
      .gang = record.sharing.is_gang(),
      .standing = !job.is_placed()                                                ? Standing::kQueued
                  : phase == DesiredPhase::kSuspend                               ? Standing::kPreempted
                  : phase == DesiredPhase::kVacate || phase == DesiredPhase::kEnd ? Standing::kLeaving
                                                                                  : Standing::kRunning,
      .placed = job.is_placed() ? record.nodes : std::vector<std::string>(),
      .placed_at = runtime.placed_at,
      .movable = runtime.nodes == 1 && is_shared && (record.state == JobState::kRunning || !job.is_placed()),
      .bound_for = record.image && !is_shared && !job.is_placed() && runtime.nodes == 1 ? runtime.saved_on
                                                                                        : runtime.bound_for,
      .cpu_features = job.is_placed() || record.image ? runtime.cpu_features : std::vector<std::string>(),
      .memory_used = record.usage.memory.value_or(Bytes()),
      .was_displaced = record.image || phase == DesiredPhase::kSuspend,
      .preempt_at = job.is_placed() ? runtime.desired.preempt_at : std::nullopt,
      .bank = job.bank(),
      .choice = record.queueing->choice.value_or(kUsualChoice),
      .forced_priority = record.queueing->forced_priority,
      .exempt = record.queueing->exempt,
      .aging_since = runtime.aging_since,
      .queue = record.queueing->queue.value_or(""),
      .node_choice = runtime.node_choice};
  // If others have taken that room, it goes on wherever it can.
  constexpr Duration kMovePatience = std::chrono::seconds(10);
  if (!job.is_placed() && !runtime.moving_to.empty() && now - runtime.placed_at < kMovePatience) {
    request.node_choice.among = runtime.moving_to;
  }
  add_time_left(job, now, request);
  return request;
}

}  // namespace bridle::controller
