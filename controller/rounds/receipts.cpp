#include "controller/rounds/receipts.h"

#include <algorithm>

#include "common/util/text.h"
#include "controller/accounting/entitlement.h"
#include "controller/accounting/queues.h"
#include "controller/rounds/arrays.h"
#include "controller/rounds/attempts.h"
#include "controller/rounds/filing.h"
#include "controller/rounds/hosts.h"
#include "controller/rounds/intake.h"
#include "controller/rounds/reports.h"
#include "controller/rounds/rounds.h"

namespace bridle::controller {
namespace {

Event taken_back_from(const std::string& node, std::string_view what) {
  return {
      .action = EventKind::kNotice,
      .rule = Rule::kStore,
      .message = fmt::format("the controller's store had lost {}, and took that back from {}", what, node)};
}

Result<ClusterJobPtr> add_from(Cluster& cluster, const std::string& node, const Receipt& receipt) {
  const ClusterJobPtr job = TRY(job_of(cluster, receipt.owner, receipt.work));
  JobRecord& record = job->record;
  record.submitted_at = std::min(receipt.submitted_at, time_now());
  job->runtime.submitted_on = receipt.desired ? std::nullopt : std::optional(node);
  // Its bank or its permits may have been lost too.
  if (!grant_wishes(cluster.accounting, call_from(cluster, node, receipt.owner), receipt.work.wishes, *job)) {
    record.queueing.emplace();
  }
  const auto number = row_key(receipt.id.job, kClusterPrefix);
  const bool is_task = index_of(receipt.id.job).has_value();
  record.queueing->queue = receipt.outcome && receipt.outcome->queueing ? receipt.outcome->queueing->queue
                                                                        : receipt.work.wishes.queue;
  job->runtime.array.lacks_work = record.array && receipt.is_abridged;
  if (is_task) {
    record.array.reset();
    job->runtime.array = {};
    job->runtime.mail.clear();
  } else if (!receipt.desired) {
    std::ignore = enter_queue(cluster.accounting, {}, empty_cluster(cluster), record.queueing->queue, *job);
  }
  const bool keeps_id = number && number < kHighestJobNumber && !TRY(cluster.store.record(receipt.id.job));
  record.state = receipt.work.held || !keeps_id ? JobState::kHeld : JobState::kQueued;
  record.queueing->held_by.resize(record.state == JobState::kHeld ? 1 : 0, Authority::kOwner);
  enqueue(cluster, job, receipt.work, !receipt.is_abridged && !is_task, keeps_id ? number : std::nullopt);
  note_news(cluster, node);
  note(cluster, job, taken_back_from(node, "the job"));
  if (!keeps_id) {
    note(cluster, job,
         {.action = EventKind::kHold,
          .rule = Rule::kStore,
          .message = fmt::format("it was job {}, but another has that id now; see whether it has run",
                                 receipt.id.job.text)});
  }
  return job;
}

void drop_parts(Cluster& cluster, ClusterJob& job) {
  for (const Part& part : std::exchange(job.runtime.parts, {})) {
    cluster.members[part.node].jobs.erase(job.record.id);
  }
}

void take_attempt(Cluster& cluster, const std::string& node, const ClusterJobPtr& job,
                  const Receipt& receipt) {
  ClusterRuntimeState& runtime = job->runtime;
  JobRecord& record = job->record;
  drop_parts(cluster, *job);
  wait_again(*job, true);
  runtime.desired = *receipt.desired;
  runtime.imposed = runtime.desired.imposed;
  runtime.requeue = runtime.desired.phase == DesiredPhase::kVacate && !runtime.desired.is_vacated_by_request;
  runtime.after.clear();
  runtime.decided_on = runtime.bound_for = std::nullopt;
  runtime.placed_at = runtime.attempt_began = time_now();
  runtime.cpu_features = cluster.members[node].offer.cpu_features;
  record.queueing->held_by.clear();
  record.nodes = runtime.desired.nodes;
  record.restarts = runtime.desired.restarts;
  record.limits = receipt.work.options.limits;
  record.sharing.saving = receipt.work.options.sharing.saving;
  for (const std::string& name : record.nodes) {
    Member& member = cluster.members[name];
    member.jobs.insert(record.id);
    runtime.parts.push_back({name, member.offer.instance});
  }
  cluster.store.put_attempt(*job);
  note_news(cluster, node);
  note(cluster, job, taken_back_from(node, "its start"));
}

void take_end_of_part(Cluster& cluster, const std::string& node, const ClusterJobPtr& job,
                      const Receipt& receipt) {
  ClusterRuntimeState& runtime = job->runtime;
  const auto part = std::ranges::find(runtime.parts, node, &Part::node);
  if (runtime.desired.id != receipt.desired->id || part == runtime.parts.end() || part->is_over()) {
    return;
  }
  note_news(cluster, node);
  // Then its own end says nothing of the job's.
  if (receipt.desired->follows_another_part && runtime.desired.phase != DesiredPhase::kEnd) {
    runtime.desired = *receipt.desired;
  }
  // Another part's receipt may have brought the desired state that followed from this end.
  if (runtime.desired.phase == DesiredPhase::kEnd && !runtime.decided_on &&
      receipt.outcome->reason != EndReason::kCancelled && !receipt.outcome->has_succeeded()) {
    runtime.decided_on = node;
  }
  take_part_report(cluster, node, {runtime.desired.id, runtime.desired.generation, *receipt.outcome});
}

// Those that have run are in receipts of their own.
void cancel_unstarted(Cluster& cluster, const JobId& array, const IndexSet& indexes) {
  for (const ClusterJobPtr& task : live_tasks(cluster, array)) {
    if (!task->is_placed() && task->record.state != JobState::kEnded &&
        indexes.contains(*index_of(task->record.id))) {
      conclude_job(cluster, task, EndReason::kCancelled);
    }
  }
}

void take_cancelled_tasks(Cluster& cluster, const std::string& node, const ClusterJobPtr& array,
                          const Receipt& receipt) {
  array->runtime.desired.id.attempt = receipt.id.attempt;
  note_news(cluster, node);
  note(cluster, array, taken_back_from(node, "which of its tasks were cancelled"));
  cancel_unstarted(cluster, array->record.id, receipt.cancelled_tasks);
  cancel_waiting_tasks(cluster, array, receipt.cancelled_tasks);
}

void take_end_of_job(Cluster& cluster, const std::string& node, const ClusterJobPtr& job,
                     const Receipt& receipt) {
  JobRecord& record = job->record;
  const JobRecord& end = *receipt.outcome;
  drop_parts(cluster, *job);
  job->runtime.desired.id.attempt = receipt.id.attempt;
  job->runtime.attempt_began = end.started_at.value_or(time_now());
  job->runtime.saved_on = end.nodes.empty() ? job->runtime.saved_on : end.nodes.front();
  record.queueing->held_by.clear();
  record.suspended_by.clear();
  std::tie(record.nodes, record.limits, record.sharing, record.restarts, record.exit_code, record.signal,
           record.started_at, record.ended_at, record.usage, record.started_over, record.image) =
      std::tie(end.nodes, end.limits, end.sharing, end.restarts, end.exit_code, end.signal, end.started_at,
               end.ended_at, end.usage, end.started_over, end.image);
  if (record.array && end.array) {
    cancel_unstarted(cluster, record.id, record.array->tasks);
    record.array = end.array;
  }
  charge_attempt(cluster.accounting, *job);
  conclude_job(cluster, job, end.reason.value_or(EndReason::kCancelled));
  note_news(cluster, node);
  note(cluster, job, taken_back_from(node, "its end"));
}

// A task's receipt says all that is needed of its array too.
Result<ClusterJobPtr> add_task_from(Cluster& cluster, const std::string& node, const Receipt& receipt,
                                    int64_t index) {
  Receipt whole{.id = {array_of(receipt.id.job)},
                .owner = receipt.owner,
                .work = receipt.work,
                .is_abridged = receipt.is_abridged,
                .submitted_at = receipt.submitted_at};
  whole.work.token = whole.work.token.substr(0, whole.work.token.rfind('_'));
  const auto known = TRY(cluster.store.job_with_token(whole.owner.uid, whole.work.token));
  if ((known ? *known : TRY(add_from(cluster, node, whole))->record.id) != whole.id.job ||
      TRY(cluster.store.record(receipt.id.job))) {
    return fail("{} has a receipt for task {}, but another job has that id now", node, receipt.id.job.text);
  }
  const ClusterJobPtr task = TRY(add_from(cluster, node, receipt));
  const ClusterJobPtr live = live_array_of(cluster, receipt.id.job);
  const auto array = live ? live->record : TRY(cluster.store.record(whole.id.job)).value_or(JobRecord());
  // One that has ended has counted the task, unless that was requeued since.
  if (array.array && (array.state != JobState::kEnded || array.array->withdrawn.contains(index))) {
    count_as_live(cluster, array.state != JobState::kEnded ? live : TRY(reopen_array(cluster, array.id)),
                  index);
  }
  return task;
}

// For an array that was taken back from the receipt of a task that had succeeded.
Status supply_work(Cluster& cluster, const ClusterJobPtr& array, const Receipt& receipt) {
  if (!array || receipt.is_abridged || !std::exchange(array->runtime.array.lacks_work, false)) {
    return {};
  }
  SubmitRequest work = receipt.work;
  work.token = TRY(cluster.store.token_of(array->record.id));
  array->record.command = work.command;
  cluster.round.changed.insert(array);
  return cluster.store.put_launch(array->record.id, encode(work));
}

// Null for a job that has ended, and has no later attempt in the receipt.
Result<ClusterJobPtr> job_in(Cluster& cluster, const std::string& node, const Receipt& receipt) {
  const auto id = TRY(cluster.store.job_with_token(receipt.owner.uid, receipt.work.token));
  if (!id) {
    const auto index = index_of(receipt.id.job);
    return index ? add_task_from(cluster, node, receipt, *index) : add_from(cluster, node, receipt);
  }
  if (const auto live = cluster.jobs.find(*id); live != cluster.jobs.end()) {
    return live->second;
  }
  const ClusterJobPtr job = receipt.desired ? TRY(ended_job(cluster, *id)) : nullptr;
  if (!job || receipt.id.job != *id || receipt.id.attempt <= job->runtime.desired.id.attempt) {
    return nullptr;
  }
  if (receipt.desired->image_generation == 0 && job->record.started_at) {
    start_over(*job);
  }
  TRY(revive(cluster, job));
  return job;
}

}  // namespace

void note_news(Cluster& cluster, const std::string& node) {
  cluster.resync.was_behind = true;
  if (!cluster.resync.put_back_at) {
    cluster.resync.put_back_at = time_now();
    cluster.store.set_put_back_at(time_now());
    refile_all(cluster);
    note_of_node(cluster, Rule::kStore,
                 fmt::format("{} knows of jobs that the store does not, so the store is an older copy or a "
                             "new one; the jobs are taken back from the nodes",
                             node));
  }
}

Status take_receipt(Cluster& cluster, const std::string& node, const Receipt& receipt) {
  const auto& desired = receipt.desired;
  const auto& outcome = receipt.outcome;
  if (!cluster.settings.access.uids.holds(receipt.owner.uid) || receipt.work.token.empty() ||
      (receipt.work.array && !receipt.work.array->tasks.is_well_formed()) ||
      (!receipt.cancelled_tasks.empty() && !receipt.cancelled_tasks.is_well_formed()) ||
      (index_of(receipt.id.job) ? !desired || !receipt.work.array : desired && receipt.work.array) ||
      (receipt.is_abridged && !(outcome && outcome->has_succeeded())) ||
      (desired && (desired->id != receipt.id || std::ranges::count(desired->nodes, node) != 1))) {
    return fail("{} has a receipt for job {} that makes no sense", node, quote(receipt.id.job.text));
  }
  const ClusterJobPtr job = TRY(job_in(cluster, node, receipt));
  if (!job) {
    return {};
  }
  TRY(supply_work(cluster, job->record.array ? job : live_array_of(cluster, job->record.id), receipt));
  // It may have been taken back from the node where it ran.
  job->runtime.submitted_on = desired ? job->runtime.submitted_on : node;
  const int64_t attempt = job->runtime.desired.id.attempt;
  if (desired && job->record.id == receipt.id.job) {
    if (receipt.id.attempt > attempt) {
      take_attempt(cluster, node, job, receipt);
    }
    if (outcome) {
      take_end_of_part(cluster, node, job, receipt);
    }
  } else if (outcome && (!desired || receipt.is_abridged) && receipt.id.attempt >= attempt &&
             job->record.state != JobState::kEnded) {
    take_end_of_job(cluster, node, job, receipt);
  } else if (!outcome && job->record.array && receipt.id.attempt > attempt &&
             job->record.state != JobState::kEnded) {
    take_cancelled_tasks(cluster, node, job, receipt);
  }
  return {};
}

}  // namespace bridle::controller
