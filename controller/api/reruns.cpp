// Running a job again that has stopped: `restore` and `requeue`.
#include "controller/api/reruns.h"

#include <algorithm>

#include "controller/accounting/entitlement.h"
#include "controller/accounting/queues.h"
#include "controller/api/api.h"
#include "controller/rounds/arrays.h"
#include "controller/rounds/attempts.h"
#include "controller/rounds/dependencies.h"
#include "controller/rounds/hosts.h"
#include "controller/rounds/intake.h"
#include "controller/rounds/rounds.h"
#include "controller/rounds/spread_saves.h"
#include "controller/schedule/job_request.h"
#include "enforce/policy/admit_sharing.h"

namespace bridle::controller {
namespace {

struct Rerun {
  JobId id;
  std::string token;
  Limits limits;
  bool needs_image = false;
  bool force = false;
  bool only_failed = false;
  bool interrupts = false;
  bool holds = false;
};

// Its output went to a terminal, which has gone.
bool is_shell(const ClusterJob& job) { return !job.record.output; }

// With its time limits afresh.
void make_ready(ClusterJob& job) {
  JobRecord& record = job.record;
  ClusterRuntimeState& runtime = job.runtime;
  if (const auto asked = std::exchange(runtime.asked, std::nullopt)) {
    std::tie(record.limits, record.sharing) = std::tie(asked->limits, asked->sharing);
  }
  if (record.image) {
    record.uncharged = time_used(job);
  } else if (record.started_at) {
    start_over(job);
  }
  // So that no receipt of its last end is taken for news.
  ++runtime.desired.id.attempt;
  record.limits.stop_at = record.limits.stop_at > time_now() ? record.limits.stop_at : std::nullopt;
  runtime.bound_for.reset();
  runtime.aging_since.reset();
  runtime.failed_on.clear();
  runtime.has_mailed_start = false;
  wait_again(job, true);
  record.state = record.queueing->held_by.empty() ? record.state : JobState::kHeld;
}

Status check_may_wait(Cluster& cluster, ClusterJob& job) {
  TRY(check_dependencies(cluster, job));
  TRY(find_bank(cluster.accounting, job.bank()));
  TRY(fit_to_bank(cluster.accounting, job));
  return empty_cluster(cluster).check_could_run(request_of(job));
}

Event waits_again_for(const JobId& blocker) {
  return {.action = EventKind::kRequeue,
          .rule = Rule::kAfter,
          .message = fmt::format("job {} is to run again, so it waits for that again", blocker.text)};
}

// Those whose cause still holds are cancelled again by the next plan.
Status unblock_tasks(Cluster& cluster, const JobId& id, const JobId& blocker) {
  const ClusterJobPtr array = TRY(reopen_array(cluster, id));
  ArrayStatus& status = *array->record.array;
  IndexSet& blocked = array->runtime.array.blocked;
  for (const int64_t index : blocked.members()) {
    status.withdrawn.erase(index);
  }
  status.waiting.take_all(blocked, status.tasks);
  note(cluster, array, waits_again_for(blocker));
  return {};
}

// Returns those that wait again.
Result<std::vector<JobId>> requeue_blocked_by(Cluster& cluster, const JobId& blocker,
                                              const std::string& token) {
  std::vector<JobId> revived;
  for (const JobId& id : TRY(cluster.store.jobs_blocked_by(blocker))) {
    const ClusterJobPtr job = cluster.jobs.contains(id) ? nullptr : TRY(ended_job(cluster, id));
    if (!job || cluster.accounting.accounts.find(job->bank()) == nullptr || is_shell(*job)) {
      continue;
    }
    revived.push_back(id);
    if (job->record.array) {
      TRY(unblock_tasks(cluster, id, blocker));
      continue;
    }
    make_ready(*job);
    job->runtime.revived_by = token;
    TRY(revive(cluster, job));
    note(cluster, job, waits_again_for(blocker));
  }
  for (const JobId& id : cluster.arrays) {
    const ArrayRuntimeState& array = cluster.jobs.at(id)->runtime.array;
    if (!array.blocked.empty() &&
        (array.blocked_by == blocker || std::ranges::count(array.each_of, blocker) > 0)) {
      TRY(unblock_tasks(cluster, id, blocker));
      revived.push_back(id);
    }
  }
  return revived;
}

// A copy, so that a refusal changes nothing.
Result<ClusterJobPtr> stopped_job(Cluster& cluster, const ClusterJobPtr& live, const Rerun& rerun) {
  const ClusterJobPtr job = live ? std::make_shared<ClusterJob>(*live) : TRY(ended_job(cluster, rerun.id));
  if (rerun.needs_image && !(job && job->record.image)) {
    return fail("job {} has no checkpoint; `bridle checkpoints ls` lists those that have", rerun.id.text);
  }
  if (!job) {
    return fail(
        "the script and environment of job {} are no longer kept, for its age or for its owner's share of "
        "the store; submit it again",
        rerun.id.text);
  }
  if (is_shell(*job)) {
    return fail("job {} was started by `bridle shell`, and cannot run without its terminal", rerun.id.text);
  }
  if (!live && index_of(rerun.id) && !live_array_of(cluster, rerun.id) &&
      !TRY(ended_job(cluster, array_of(rerun.id)))) {
    return fail("the script and environment of job {} are no longer kept; submit it again",
                array_of(rerun.id).text);
  }
  return job;
}

Status interrupt(Cluster& cluster, const Call& call, const ClusterJobPtr& job, const Rerun& rerun) {
  if (job->runtime.desired.phase == DesiredPhase::kEnd && !job->runtime.requeue && !job->runtime.decided_on) {
    return fail("job {} is being cancelled; requeue it once it has ended", rerun.id.text);
  }
  end_job(cluster, job, EndReason::kPreempted,
          event_by(call, EventKind::kPreempt, "stopped it, to run it again"));
  job->runtime.is_interrupted = true;
  job->runtime.revived_by = rerun.token;
  job->record.queueing->held_by.resize(rerun.holds ? 1 : 0, Authority::kOwner);
  call.reply(Accepted{.id = rerun.id, .state = JobState::kQueued});
  return {};
}

Status run_again(Cluster& cluster, const Call& call, const Rerun& rerun) {
  const ClusterJobPtr live = TRY(find_job(cluster, call, rerun.id));
  const ClusterJobPtr job = TRY(stopped_job(cluster, live, rerun));
  JobRecord& record = job->record;
  const Accepted accepted{.id = rerun.id, .state = JobState::kQueued};
  if ((!rerun.token.empty() && job->runtime.revived_by == rerun.token) ||
      (record.comes_back && rerun.limits == Limits() && !rerun.force)) {
    call.reply(accepted);
    return {};
  }
  if (rerun.interrupts && live && live->is_placed()) {
    return interrupt(cluster, call, live, rerun);
  }
  if (rerun.only_failed && record.has_succeeded()) {
    return fail("job {} has succeeded; leave out --failed to run it again", rerun.id.text);
  }
  if (live && (live->is_placed() || record.state != JobState::kCheckpointed)) {
    call.reply(Refusal{.message = fmt::format("job {} is {}, and only one that has stopped can run again",
                                              rerun.id.text, word_for(record.state)),
                       .retry = record.state == JobState::kEnded});
    return {};
  }
  TRY(lift_to_restore(record, call.is_operator));
  std::erase_if(record.queueing->held_by,
                [&](Authority holder) { return holder <= authority_over(cluster.accounting, call, record); });
  if (rerun.holds && record.queueing->held_by.empty()) {
    record.queueing->held_by = {Authority::kOwner};
  }
  make_ready(*job);
  TRY(change_limits(call, *job, rerun.limits));
  TRY(call.is_operator || rerun.limits == Limits() ? Status()
                                                   : check_suits_its_queue(cluster.settings.placement, *job));
  TRY(check_may_wait(cluster, *job));
  job->runtime.revived_by = rerun.token;
  job->runtime.restores_by_force = rerun.force;
  if (live) {
    *live = *job;
  } else {
    TRY(check_quotas(cluster, record, {}));
    cluster.store.require(revive(cluster, job));
    cluster.store.require(requeue_dependents(cluster, {rerun.id}, rerun.token));
  }
  note(cluster, live ? live : job,
       event_by(call, live ? EventKind::kRelease : EventKind::kRequeue,
                record.image ? "asked for it to be restored" : "requeued it"));
  cluster.needs_plan = true;
  call.reply(accepted);
  return {};
}

}  // namespace

Status requeue_dependents(Cluster& cluster, std::vector<JobId> blockers, const std::string& token) {
  while (!blockers.empty()) {
    const JobId blocker = blockers.back();
    blockers.pop_back();
    std::ranges::move(TRY(requeue_blocked_by(cluster, blocker, token)), std::back_inserter(blockers));
    // A task takes its array along, and an array those of its tasks that wait again.
    if (index_of(blocker) && cluster.jobs.contains(blocker)) {
      blockers.push_back(array_of(blocker));
    } else if (cluster.arrays.contains(blocker)) {
      const IndexSet& waiting = cluster.jobs.at(blocker)->record.array->waiting;
      std::ranges::copy_if(TRY(cluster.store.tasks_that_block(blocker)), std::back_inserter(blockers),
                           [&](const JobId& task) { return waiting.contains(*index_of(task)); });
    }
  }
  return {};
}

Status serve(Api& api, const Call& call, const RestoreRequest& request) {
  if (request.output) {
    TRY(find_job(api.cluster, call, request.id));
    return fail(
        "job {} goes on writing to its own file; --output is for a job that wrote to a terminal or a pipe",
        request.id.text);
  }
  return run_again(api.cluster, call, {request.id, request.token, request.limits, true, request.force});
}

Status serve(Api& api, const Call& call, const RequeueRequest& request) {
  return run_again(api.cluster, call,
                   {.id = request.id,
                    .token = request.token,
                    .limits = request.limits,
                    .only_failed = request.only_failed,
                    .interrupts = request.interrupts,
                    .holds = request.holds});
}

}  // namespace bridle::controller
