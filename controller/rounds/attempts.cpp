#include "controller/rounds/attempts.h"

#include <algorithm>

#include "common/model/attempts.h"
#include "common/text/file_patterns.h"
#include "common/text/unit_text.h"
#include "controller/rounds/arrays.h"
#include "controller/rounds/attempt_end.h"
#include "controller/rounds/coming_stops.h"
#include "controller/rounds/intake.h"
#include "controller/rounds/joint_saves.h"
#include "controller/rounds/part_usage.h"
#include "controller/rounds/rounds.h"
#include "controller/rounds/spread_saves.h"

namespace bridle::controller {
namespace {

// A job that goes on from an image keeps its files, whatever its node is called.
void give_files(const ClusterJob& job, JobPaths& paths) {
  const auto pattern_for = [&](const std::optional<std::string>& pattern,
                               const std::optional<std::string>& file) {
    return file && (job.record.image || !pattern) ? escape_patterns(*file) : pattern;
  };
  paths.output = pattern_for(job.runtime.output_pattern, job.record.output);
  paths.error = pattern_for(job.runtime.error_pattern, job.record.error ? job.record.error : paths.error);
}

// It has all of its nodes, and so as many slots on each as the smallest has.
void widen_to_nodes(Cluster& cluster, JobRecord& record) {
  Cpus least = Cpus::max();
  for (const std::string& node : record.nodes) {
    least = std::min(least, cluster.members[node].offer.cpus);
  }
  record.limits.slots = least;
}

// Its parts' reasons together. The controller's own suspension counts only where it is a preemption.
std::vector<SuspendReason> suspend_reasons_of(const ClusterRuntimeState& runtime) {
  std::set<SuspendReason> suspend_reasons;
  for (const Part& part : runtime.parts) {
    if (part.has_begun()) {
      suspend_reasons.insert(part.record->suspended_by.begin(), part.record->suspended_by.end());
    }
  }
  if (runtime.desired.phase != DesiredPhase::kSuspend) {
    suspend_reasons.erase(SuspendReason::kCluster);
  }
  return {suspend_reasons.begin(), suspend_reasons.end()};
}

// A node's rule suspends only its own part. The others would wait for that one while their time ran out.
void keep_parts_in_step(Cluster& cluster, const ClusterJobPtr& job) {
  DesiredState& desired = job->runtime.desired;
  const bool stalled =
      job->runtime.nodes > 1 &&
      std::ranges::any_of(job->record.suspended_by, [](SuspendReason suspend_reason) {
        return suspend_reason == SuspendReason::kDrain || suspend_reason == SuspendReason::kMemoryPressure ||
               suspend_reason == SuspendReason::kHostOwner || suspend_reason == SuspendReason::kPreemption;
      });
  if (desired.phase != DesiredPhase::kEnd && std::exchange(desired.stalled, stalled) != stalled) {
    set_desired_phase(cluster, job, desired.phase,
                      desired.phase != DesiredPhase::kRun ? desired.reason
                      : stalled                           ? "one of its nodes has suspended it"
                                                          : "all its nodes are ready");
  }
}

// All its parts have begun.
void take_start(Cluster& cluster, const ClusterJobPtr& job) {
  ClusterRuntimeState& runtime = job->runtime;
  const Time started = attempts_of(*runtime.parts.front().record).back().started_at;
  if (job->record.attempts.empty()) {
    cluster.counts.count_wait(started - job->record.submitted_at);
  }
  // A part that is thawed began long ago.
  open_attempt(job->record,
               job->record.attempts.empty() ? started : std::max(started, runtime.attempt_began));
  runtime.aging_since.reset();
  runtime.failed_on.clear();
  runtime.failed_restores = 0;
  job->declines = {};
  runtime.restores_by_force = false;
  if (const auto& image = job->record.image; image && is_spread(*job)) {
    job->record.restored_cpu = point_at(job->record.history, image->time).cpu;
    note(cluster, job,
         {.action = EventKind::kRestore,
          .rule = Rule::kCheckpoint,
          .message = "it goes on from its checkpoint of " + format_local_time(image->time),
          .evidence = {fact("generation", image->generation)}});
  }
  if (const ClusterJobPtr array = live_array_of(cluster, job->record.id);
      array && !array->record.started_at) {
    array->record.started_at = job->record.started_at;
    cluster.round.changed.insert(array);
  }
  // Its last node is then told to let go of it.
  if (std::exchange(runtime.desired.stays_frozen, false) && runtime.saved_on) {
    cluster.round.orders[*runtime.saved_on].wants_heartbeat = true;
  }
}

}  // namespace

void conclude_job(Cluster& cluster, const ClusterJobPtr& job, EndReason reason) {
  JobRecord& record = job->record;
  record.state = JobState::kEnded;
  record.reason = reason;
  record.ended_at = record.ended_at.value_or(time_now());
  record.image = record.has_succeeded() ? std::nullopt : record.image;
  record.comes_back = false;
  cluster.round.changed.insert(job);
}

void wait_again(ClusterJob& job, bool comes_back) {
  JobRecord& record = job.record;
  record.state = record.image ? JobState::kCheckpointed : JobState::kQueued;
  record.comes_back = record.image && comes_back;
  record.exit_code = record.signal = record.pid = std::nullopt;
  record.reason.reset();
  record.ended_at.reset();
}

void start_over(ClusterJob& job) {
  JobRecord& record = job.record;
  record.uncharged = time_used(job);
  record.started_over = record.forgiven();
  record.uncharged = {};
  job.runtime.earlier_runs = record.usage;
  ++record.restarts;
}

void place(Cluster& cluster, const ClusterJobPtr& job, std::vector<std::string> nodes) {
  ClusterRuntimeState& runtime = job->runtime;
  JobRecord& record = job->record;
  if (has_virtual_nodes(*job) && record.image) {
    nodes = keep_places(record.nodes, std::move(nodes));
  }
  const auto token = cluster.store.token_of(record.id);
  cluster.store.require(token.map([](const std::string& /*token*/) {}));
  runtime.desired = {
      .id = {record.id, runtime.desired.id.attempt + 1, submission_of(record.uid, token.value_or(""))},
      .generation = 1,
      .phase = nodes.size() > 1 ? DesiredPhase::kPrepare : DesiredPhase::kRun,
      .nodes = nodes,
      .image_generation = record.image ? record.image->generation : 0,
      .restarts = record.restarts,
      .uncharged = record.uncharged,
      .lasting_suspensions = record.lasting_suspensions,
      .imposed = runtime.imposed,
      .restores_by_force = runtime.restores_by_force,
      .stays_frozen = runtime.desired.stays_frozen};
  if (is_spread(*job) && record.image) {
    runtime.earlier_runs = record.usage;
    runtime.desired.earlier = time_used(*job);
    ++runtime.desired.restarts;
  }
  job->saved_parts.clear();
  for (const Bank* bank : cluster.accounting.accounts.lineage(job->bank())) {
    runtime.desired.banks.push_back(bank->name);
  }
  runtime.placed_at = runtime.attempt_began = time_now();
  record.nodes = nodes;
  if (runtime.node_choice.exclusive) {
    widen_to_nodes(cluster, record);
  }
  if (!record.image) {
    name_files(*job);
  }
  runtime.most_slots = slots_of(record.limits);
  const Offer& first = cluster.members[nodes.front()].offer;
  runtime.node_size = {first.cpus, first.memory, first.gpus};
  runtime.requeue = runtime.is_interrupted = false;
  runtime.notice_until.reset();
  job->planned_reason.reset();
  runtime.decided_on = runtime.bound_for = std::nullopt;
  // Every node must look for its images in the same place.
  if (Saving& saving = record.sharing.saving; saving.by && !saving.directory && !record.image) {
    saving.directory = cluster.members[nodes.front()].offer.image_directory;
  }
  if (record.sharing.saving.by == SavedBy::kCriu && !record.image) {
    runtime.cpu_features = cluster.members[nodes.front()].offer.cpu_features;
  }
  if (has_virtual_nodes(*job)) {
    plan_virtual_nodes(cluster, *job);
  }
  job->waiting_for.clear();
  cluster.store.put_attempt(*job);
  for (const std::string& node : nodes) {
    Member& member = cluster.members[node];
    member.jobs.insert(record.id);
    const bool may_thaw = runtime.desired.stays_frozen && node == runtime.saved_on;
    runtime.parts.push_back({.node = node,
                             .instance = member.offer.instance,
                             .heard_until = may_thaw ? runtime.heard_until_saved : Time()});
    assign(cluster, *job, runtime.parts.back());
  }
  cluster.round.changed.insert(job);
}

void assign(Cluster& cluster, const ClusterJob& job, const Part& part) {
  Assignment assignment{
      .desired = job.runtime.desired, .owner = job.runtime.owner, .submitted_at = job.record.submitted_at};
  if (!part.record && job.runtime.desired.phase != DesiredPhase::kEnd) {
    auto work = cluster.store.launch(job.record.id).and_then(decode<SubmitRequest>);
    if (!work) {
      cluster.store.require(Failure(work.error()));
      return;
    }
    work->options = {job.record.name, job.record.limits, work->options.environment, job.record.sharing};
    give_files(job, work->paths);
    if (const auto index = index_of(job.record.id)) {
      work->token = task_token(work->token, *index);
    }
    work->wishes.queue = job.record.queueing->queue;
    work->wishes.bank = job.record.queueing->bank;
    assignment.work = std::move(*work);
  }
  cluster.round.orders[part.node].assignments.push_back(std::move(assignment));
}

void set_desired_phase(Cluster& cluster, const ClusterJobPtr& job, DesiredPhase phase, std::string reason) {
  DesiredState& desired = job->runtime.desired;
  cluster.needs_plan |= std::exchange(desired.phase, phase) != phase;
  desired.reason = std::move(reason);
  desired.is_vacated_by_request &= phase == DesiredPhase::kVacate;
  ++desired.generation;
  for (const Part& part : job->runtime.parts) {
    if (!part.is_over()) {
      assign(cluster, *job, part);
    }
  }
  cluster.round.changed.insert(job);
}

void take_setback(Cluster& cluster, const ClusterJobPtr& job, const std::string& setback) {
  ClusterRuntimeState& runtime = job->runtime;
  // A node has begun this vacate, and knows what is to happen instead.
  if (is_spread(*job) && !runtime.requeue) {
    const auto& reasons = runtime.parts.front().record->suspended_by;
    const bool was_suspended = std::ranges::count(reasons, SuspendReason::kCluster) > 0;
    set_desired_phase(cluster, job, was_suspended ? DesiredPhase::kSuspend : DesiredPhase::kRun, setback);
    return;
  }
  const bool was_moving = runtime.bound_for || !runtime.moving_to.empty();
  runtime.bound_for.reset();
  runtime.moving_to.clear();
  runtime.requeue = runtime.desired.stays_frozen = false;
  note(cluster, job,
       {.action = was_moving ? EventKind::kStay : EventKind::kSuspend,
        .rule = was_moving ? Rule::kMigration : Rule::kPreemption,
        .message = setback});
  set_desired_phase(cluster, job, was_moving ? DesiredPhase::kRun : DesiredPhase::kSuspend,
                    runtime.desired.reason);
}

void end_job(Cluster& cluster, const ClusterJobPtr& job, EndReason reason, Event why,
             std::optional<Duration> grace) {
  DesiredState& desired = job->runtime.desired;
  const std::string message = why.message;
  job->runtime.requeue = why.action == EventKind::kPreempt;
  note(cluster, job, std::move(why));
  // Its tasks that are jobs are ended one by one.
  if (job->record.array) {
    cancel_waiting_tasks(cluster, job, std::nullopt, job->blocker);
    return;
  }
  if (!job->is_placed()) {
    conclude_job(cluster, job, reason);
    return;
  }
  desired.end_reason = reason;
  desired.follows_another_part = false;
  // A part that is only prepared must not get to run its command.
  desired.grace = desired.phase == DesiredPhase::kPrepare ? Duration(0) : grace;
  set_desired_phase(cluster, job, DesiredPhase::kEnd, message);
}

void sum_parts(const ClusterRuntimeState& runtime, JobRecord& record) {
  if (const auto first = std::ranges::find_if(runtime.parts, &Part::has_begun);
      first != runtime.parts.end()) {
    const JobRecord& own = *first->record;
    record.started_at = record.started_at ? record.started_at : own.started_at;
    std::tie(record.pid, record.sampler, record.announced_stop, record.throttled_cpus, record.transfer,
             record.uncharged, record.cores) =
        std::tie(own.pid, own.sampler, own.announced_stop, own.throttled_cpus, own.transfer, own.uncharged,
                 own.cores);
    // A virtual node knows only its own share, unless the store was put back.
    const bool is_news = own.image && (!runtime.desired.network || !record.image ||
                                       own.image->generation > record.image->generation);
    record.image = is_news ? own.image : record.image;
    record.restarts = std::max(record.restarts, own.restarts);
    record.restored_cpu = runtime.nodes == 1 && own.restored_cpu ? own.restored_cpu : record.restored_cpu;
    add_up_usage(runtime, record);
  }
  record.suspended_by = suspend_reasons_of(runtime);
  const bool waits = record.state == JobState::kQueued || record.state == JobState::kCheckpointed;
  const bool was_never_let_go = runtime.desired.phase == DesiredPhase::kPrepare ||
                                (runtime.desired.phase == DesiredPhase::kEnd && runtime.nodes > 1 && waits &&
                                 runtime.desired.grace == Duration(0));
  if (!was_never_let_go && std::ranges::all_of(runtime.parts, &Part::has_begun)) {
    const bool is_frozen = runtime.desired.phase == DesiredPhase::kSuspend || !record.suspended_by.empty();
    record.state = is_frozen ? JobState::kSuspended : JobState::kRunning;
    record.comes_back = false;
  }
}

void review_parts(Cluster& cluster, const ClusterJobPtr& job) {
  ClusterRuntimeState& runtime = job->runtime;
  const JobState before = job->record.state;
  const bool was_set_aside = job->is_set_aside();
  sum_parts(runtime, job->record);
  if (before != job->record.state && (before == JobState::kQueued || before == JobState::kCheckpointed)) {
    take_start(cluster, job);
  }
  keep_parts_in_step(cluster, job);
  // The timetable gives its turns to others meanwhile.
  cluster.needs_plan |= job->record.sharing.is_gang() && job->is_set_aside() != was_set_aside;
  const auto decider = std::ranges::find_if(runtime.parts, [&](const Part& part) {
    return part.is_over() &&
           !(runtime.each_node && (part.record->has_succeeded() || has_saved_itself(*job, part)));
  });
  if (decider != runtime.parts.end() && runtime.desired.phase != DesiredPhase::kEnd &&
      !is_vacated_jointly(*job)) {
    runtime.decided_on = decider->node;
    runtime.desired.follows_another_part = true;
    runtime.desired.grace =
        runtime.desired.phase == DesiredPhase::kPrepare ? std::optional(Duration(0)) : std::nullopt;
    set_desired_phase(cluster, job, DesiredPhase::kEnd,
                      fmt::format("its part on {} has ended", decider->node));
  }
  review_joint_order(cluster, job);
  review_coming_stop(cluster, job);
  if (std::ranges::all_of(runtime.parts, &Part::is_over)) {
    end_attempt(cluster, job);
  } else if (runtime.desired.phase == DesiredPhase::kPrepare &&
             std::ranges::all_of(runtime.parts, &Part::has_begun)) {
    set_desired_phase(cluster, job, DesiredPhase::kRun, "all its nodes are ready");
  } else if (before != job->record.state && !job->record.sharing.is_gang()) {
    cluster.round.changed.insert(job);
  }
}

}  // namespace bridle::controller
