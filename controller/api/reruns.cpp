// Running a job again that has stopped: `restore` and `requeue`.
#include "controller/accounting/entitlement.h"
#include "controller/api/api.h"
#include "controller/rounds/attempts.h"
#include "controller/rounds/eligibility.h"
#include "controller/rounds/intake.h"
#include "controller/rounds/rounds.h"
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
};

// With its time limits afresh.
void make_ready(ClusterJob& job) {
  JobRecord& record = job.record;
  ClusterRuntimeState& runtime = job.runtime;
  if (const auto asked = std::exchange(runtime.asked, std::nullopt)) {
    std::tie(record.limits, record.sharing) = std::tie(asked->limits, asked->sharing);
  }
  if (record.image) {
    record.uncharged = {record.usage.cpu.value_or(Duration(0)), record.usage.wall.value_or(Duration(0))};
  } else if (record.started_at) {
    runtime.earlier_runs = record.usage;
    ++record.restarts;
  }
  // So that no receipt of its last end is taken for news.
  ++runtime.desired.id.attempt;
  record.limits.stop_at = record.limits.stop_at > time_now() ? record.limits.stop_at : std::nullopt;
  runtime.bound_for.reset();
  runtime.aging_since.reset();
  runtime.failed_on.clear();
  wait_again(job, true);
  record.state = record.queueing->held_by.empty() ? record.state : JobState::kHeld;
}

Status check_may_wait(Cluster& cluster, ClusterJob& job) {
  TRY(check_dependencies(cluster, job));
  TRY(find_bank(cluster.accounting, job.bank()));
  TRY(fit_to_bank(cluster.accounting, job));
  return check_could_ever_run(cluster.settings.placement, hosts_of(cluster), request_of(job));
}

// They were cancelled only because it ended as it did.
Status requeue_dependents(Cluster& cluster, const Rerun& first) {
  for (std::vector<JobId> blockers{first.id}; !blockers.empty();) {
    const JobId blocker = blockers.back();
    blockers.pop_back();
    for (const JobId& id : TRY(cluster.store.jobs_blocked_by(blocker))) {
      const ClusterJobPtr job = TRY(ended_job(cluster, id));
      if (job && cluster.accounting.accounts.find(job->bank()) != nullptr) {
        make_ready(*job);
        job->runtime.revived_by = first.token;
        TRY(revive(cluster, job));
        note(cluster, job,
             {.action = EventKind::kRequeue,
              .rule = Rule::kAfter,
              .message = fmt::format("job {} is to run again, so it waits for that again", blocker.text)});
        blockers.push_back(id);
      }
    }
  }
  return {};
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
  return job;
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
  if (live && (live->is_placed() || record.state != JobState::kCheckpointed)) {
    call.reply(Refusal{.message = fmt::format("job {} is {}, and only one that has stopped can run again",
                                              rerun.id.text, word_for(record.state)),
                       .retry = record.state == JobState::kEnded});
    return {};
  }
  TRY(lift_to_restore(record, call.is_operator));
  std::erase_if(record.queueing->held_by,
                [&](Authority holder) { return holder <= authority_over(cluster.accounting, call, record); });
  make_ready(*job);
  TRY(change_limits(call, *job, rerun.limits));
  TRY(check_may_wait(cluster, *job));
  job->runtime.revived_by = rerun.token;
  job->runtime.restores_by_force = rerun.force;
  if (live) {
    *live = *job;
  } else {
    TRY(check_quotas(cluster, record, {}));
    cluster.store.require(revive(cluster, job));
    cluster.store.require(requeue_dependents(cluster, rerun));
  }
  note(cluster, live ? live : job,
       event_by(call, live ? EventKind::kRelease : EventKind::kRequeue,
                record.image ? "asked for it to be restored" : "requeued it"));
  cluster.needs_plan = true;
  call.reply(accepted);
  return {};
}

}  // namespace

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
  return run_again(api.cluster, call, {request.id, request.token});
}

}  // namespace bridle::controller
