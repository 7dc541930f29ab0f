#include "controller/rounds/attempt_end.h"

#include <algorithm>

#include "common/model/attempts.h"
#include "common/util/overlay.h"
#include "controller/rounds/attempts.h"
#include "controller/rounds/joint_saves.h"
#include "controller/rounds/part_usage.h"
#include "controller/rounds/rounds.h"
#include "controller/rounds/spread_saves.h"

namespace bridle::controller {
namespace {

Open<Rule> rule_that_vacated(Cluster& cluster, const ClusterJob& job) {
  const auto events = cluster.store.with_events(job.record).events;
  // On several nodes, the one that began it knows why.
  const auto cause = std::find_if(events.rbegin(), events.rend(), [](const Event& event) {
    return begins_vacate(event) || event.action == EventKind::kRestore;
  });
  if (cause != events.rend() && begins_vacate(*cause)) {
    return cause->rule;
  }
  const auto vacate = std::find_if(events.rbegin(), events.rend(), [](const Event& event) {
    return event.action == EventKind::kVacate && !event.dry_run;
  });
  return vacate != events.rend() ? vacate->rule : Open<Rule>();
}

// It would reach its limit as it started, perhaps before it could be saved again.
bool would_stop_at_once(const ClusterJob& job) {
  const JobRecord& record = job.record;
  const auto is_nearly_spent = [](Duration used, std::optional<Duration> limit) {
    return limit && *limit - used < std::min<Duration>(*limit / 2, std::chrono::minutes(1));
  };
  const Uncharged used = time_used(job);
  return record.sharing.saving.on_limit == OnLimit::kCheckpoint &&
         (is_nearly_spent(used.wall - record.uncharged.wall, record.limits.wall_time) ||
          is_nearly_spent(used.cpu - record.uncharged.cpu, record.limits.cpu_time));
}

// One that its owner or its stop time vacated waits to be restored. Its next node holds it to the site's
// ceilings.
void take_vacate(Cluster& cluster, ClusterJob& job) {
  const Open<Rule> rule = rule_that_vacated(cluster, job);
  const bool is_out_of_time = rule == Rule::kWallTime || rule == Rule::kCpuTime;
  if (is_out_of_time || would_stop_at_once(job)) {
    job.record.uncharged = time_used(job);
  }
  wait_again(job, job.runtime.requeue || is_out_of_time || rule == Rule::kDrain || rule == Rule::kShutdown ||
                      rule == Rule::kPreemption || rule == Rule::kCpuOffender ||
                      rule == Rule::kMemoryPressure || rule == Rule::kHostOwner);
}

void requeue(Cluster& cluster, const ClusterJobPtr& job, std::string why) {
  note(cluster, job, {.action = EventKind::kRequeue, .rule = Rule::kCluster, .message = std::move(why)});
  if (!job->record.image) {
    start_over(*job);
  }
  wait_again(*job, true);
  if (!job->record.queueing->held_by.empty()) {
    job->record.state = JobState::kHeld;
  }
}

// It keeps its place in the queue.
void take_decline(Cluster& cluster, const ClusterJobPtr& job, const std::string& node) {
  constexpr Duration kRetryPause = std::chrono::seconds(1);
  constexpr Duration kFirstYield = std::chrono::seconds(15);
  constexpr int kMostDoublings = 5;
  JobRecord& record = job->record;
  const auto& failed_on = job->runtime.failed_on;
  if (Declines& declines = job->declines; !declines.nodes.insert(node).second) {
    declines.retry_at = instant_now() + kRetryPause;
    if (std::ranges::count(failed_on, node) > 0) {
      declines.yields_until =
          instant_now() + kFirstYield * (1 << std::min(++declines.repeats, kMostDoublings));
    }
  }
  note(cluster, job,
       {.action = EventKind::kRequeue,
        .rule = Rule::kCluster,
        .message = node + " did not start it, so it waits again"});
  const bool is_held = failed_on.size() >= kMostFailedStarts;
  wait_again(*job, !is_held);
  record.started_at = record.image || record.restarts > 0 ? record.started_at : std::nullopt;
  if (is_held) {
    note(cluster, job,
         {.action = record.image ? EventKind::kNotice : EventKind::kHold,
          .rule = Rule::kHealth,
          .message = fmt::format("{} healthy nodes could not start it, so the cause may be its own",
                                 failed_on.size()),
          .advice = fmt::format("`bridle show {}` has what each of them said", record.id.text)});
  }
  if (is_held && !record.image) {
    record.state = JobState::kHeld;
    record.queueing->held_by = {Authority::kOwner};
  }
}

// On one node, the node that made the image may still be able to restore it. On several, the cause may pass.
void take_failed_restore(Cluster& cluster, const ClusterJobPtr& job, const std::string& node) {
  constexpr int64_t kMostFailedRestores = 3;
  ClusterRuntimeState& runtime = job->runtime;
  note(cluster, job,
       {.action = EventKind::kRequeue,
        .rule = Rule::kMigration,
        .message = "it could not be restored on " + node});
  if (has_virtual_nodes(*job)) {
    runtime.failed_restores = (runtime.failed_restores + 1) % kMostFailedRestores;
    job->declines.retry_at = instant_now() + std::chrono::seconds(runtime.failed_restores);
    wait_again(*job, runtime.failed_restores > 0);
    return;
  }
  runtime.bound_for = is_spread(*job) ? std::nullopt : runtime.saved_on;
  wait_again(*job, !is_spread(*job) && node != runtime.saved_on);
}

// A rank often fails for the loss of its peer before that peer's node has told why it was stopped.
const Part& decider_among(const std::vector<Part>& parts, const ClusterRuntimeState& runtime) {
  // With --each-node, some may have finished before the job was stopped.
  const auto decider = std::ranges::find_if(parts, [&](const Part& part) {
    return runtime.decided_on ? part.node == runtime.decided_on
                              : !runtime.each_node || !part.record->has_succeeded();
  });
  const Part& first = decider == parts.end() ? parts.front() : *decider;
  const auto ended_by_itself = [](const Part& part) {
    return part.record->reason == EndReason::kExited || part.record->reason == EndReason::kSignaled;
  };
  const auto stopped = std::ranges::find_if(parts, [&](const Part& part) {
    return !ended_by_itself(part) && part.record->reason != runtime.desired.end_reason;
  });
  return ended_by_itself(first) && !first.record->has_succeeded() && stopped != parts.end() ? *stopped
                                                                                            : first;
}

}  // namespace

void end_attempt(Cluster& cluster, const ClusterJobPtr& job) {
  ClusterRuntimeState& runtime = job->runtime;
  JobRecord& record = job->record;
  add_histories(runtime, record);
  const std::vector<Part> parts = std::exchange(runtime.parts, {});
  for (const Part& part : parts) {
    cluster.members[part.node].jobs.erase(record.id);
    record.ended_at = std::max(record.ended_at, part.record->ended_at);
  }
  const Part& decider = decider_among(parts, runtime);
  const JobRecord& last = *decider.record;
  const Sharing applied = overlay(last.sharing, record.sharing);  // with that node's defaults
  const bool is_cancelled =
      runtime.desired.phase == DesiredPhase::kEnd && !runtime.decided_on && !runtime.requeue;
  const bool made_way = last.reason == EndReason::kDrained || last.reason == EndReason::kPreempted;
  const bool node_failed = last.reason == EndReason::kNodeFailure;
  const bool has_run = record.state == JobState::kRunning || record.state == JobState::kSuspended;
  // It has been taken back to the image that it came with, and is to be restored there in the ordinary way.
  const bool has_failed_to_page =
      last.state == JobState::kCheckpointed && rule_that_vacated(cluster, *job) == Rule::kMigration;
  if (has_failed_to_page) {
    runtime.bound_for = decider.node;
    runtime.requeue = true;
  } else if (last.image) {
    runtime.saved_on = decider.node;
    runtime.heard_until_saved = decider.heard_until;
  }
  record.exit_code = last.exit_code;
  record.signal = last.signal;
  record.lasting_suspensions = last.started_at ? last.lasting_suspensions : record.lasting_suspensions;
  record.suspended_by.clear();
  record.parties.clear();
  record.announced_stop.reset();
  charge_attempt(cluster.accounting, *job);
  cluster.store.put_attempt(*job, &last);
  const bool is_saved = (have_saved_themselves(*job, parts) || is_vacated_jointly(*job)) && !is_cancelled;
  close_attempt(record, record.ended_at.value_or(time_now()), is_saved ? std::nullopt : last.reason);
  if (have_saved_themselves(*job, parts) && !is_cancelled) {
    count_generation(*job);
    take_vacate(cluster, *job);
  } else if ((last.state == JobState::kCheckpointed || is_vacated_jointly(*job)) && !is_cancelled) {
    runtime.placed_at = runtime.moving_to.empty() ? runtime.placed_at : time_now();
    take_vacate(cluster, *job);
  } else if (last.reason == EndReason::kLaunchFailed && record.image && !is_cancelled) {
    take_failed_restore(cluster, job, decider.node);
  } else if (!is_cancelled && (made_way || node_failed) && !has_run) {
    take_decline(cluster, job, decider.node);
  } else if (runtime.requeue && runtime.is_interrupted) {
    requeue(cluster, job, "it has stopped, and will run again");
  } else if (!is_cancelled && made_way && (runtime.requeue || applied.on_preempt == OnPreempt::kRequeue)) {
    requeue(cluster, job, "it made way, and will run again");
  } else if (!is_cancelled && node_failed && applied.outlasts_its_node(record.image.has_value())) {
    requeue(cluster, job,
            fmt::format("{} went down under it, so it will {}", decider.node,
                        record.image ? "go on from its image" : "run again"));
  } else {
    if (last.started_at) {
      runtime.asked = {.limits = std::exchange(record.limits, last.limits),
                       .sharing = std::exchange(record.sharing, applied)};
    }
    conclude_job(cluster, job,
                 is_cancelled && node_failed ? runtime.desired.end_reason
                                             : last.reason.value_or(runtime.desired.end_reason));
  }
  cluster.round.changed.insert(job);
  cluster.needs_plan = true;
}

}  // namespace bridle::controller
