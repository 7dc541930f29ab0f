// Running a job again that has stopped: `restore` and `requeue`.
#include "controller/cluster.h"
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
  Course& course = job.course;
  if (record.image) {
    record.uncharged = {record.usage.cpu.value_or(Duration(0)), record.usage.wall.value_or(Duration(0))};
  } else if (record.started_at) {
    course.earlier_runs = record.usage;
    ++record.restarts;
  }
  // So that no receipt of its last end is taken for news.
  ++course.terms.id.attempt;
  record.limits.stop_at = record.limits.stop_at > time_now() ? record.limits.stop_at : std::nullopt;
  course.bound_for.reset();
  course.aging_since.reset();
  course.failed_on.clear();
  wait_again(job, true);
  record.state = record.queueing->held_by.empty() ? record.state : JobState::kHeld;
}

Status check_may_wait(Cluster& cluster, ClusterJob& job) {
  TRY(check_dependencies(cluster, job));
  TRY(find_bank(cluster, job.bank()));
  TRY(fit_to_bank(cluster, job));
  return check_could_ever_run(cluster.settings.placement, hosts_of(cluster), claim_of(job));
}

// They were cancelled only because it ended as it did.
Status requeue_dependents(Cluster& cluster, const Rerun& first) {
  for (std::vector<JobId> blockers{first.id}; !blockers.empty();) {
    const JobId blocker = blockers.back();
    blockers.pop_back();
    for (const JobId& id : TRY(cluster.store.jobs_blocked_by(blocker))) {
      const ClusterJobPtr job = TRY(ended_job(cluster, id));
      if (job && cluster.books.find(job->bank()) != nullptr) {
        make_ready(*job);
        job->course.revived_by = first.token;
        TRY(revive(cluster, job));
        note(cluster, job,
             {.action = "requeue",
              .rule = "after",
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
  const ClusterJobPtr live = TRY(find_job(cluster, call, rerun.id, Act::kRunAgain));
  const ClusterJobPtr job = TRY(stopped_job(cluster, live, rerun));
  JobRecord& record = job->record;
  const Accepted accepted{.id = rerun.id, .state = JobState::kQueued};
  if ((!rerun.token.empty() && job->course.revived_by == rerun.token) ||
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
                [&](Authority holder) { return holder <= authority_over(cluster, call, record); });
  make_ready(*job);
  TRY(change_limits(call, *job, rerun.limits));
  TRY(check_may_wait(cluster, *job));
  job->course.revived_by = rerun.token;
  job->course.restores_by_force = rerun.force;
  if (live) {
    *live = *job;
  } else {
    TRY(check_quotas(cluster, record, {}));
    must_store(cluster, revive(cluster, job));
    must_store(cluster, requeue_dependents(cluster, rerun));
  }
  note(cluster, live ? live : job,
       deed_of(call, live ? "release" : "requeue",
               record.image ? "asked for it to be restored" : "requeued it"));
  cluster.needs_plan = true;
  call.reply(accepted);
  return {};
}

}  // namespace

Result<ClusterJobPtr> ended_job(Cluster& cluster, const JobId& id) {
  auto stored = TRY(cluster.store.job_to_run_again(id));
  if (!stored) {
    return nullptr;
  }
  const auto job = std::make_shared<ClusterJob>();
  job->record = std::move(stored->record);
  job->course = TRY(decode_course(stored->life));
  return job;
}

Status revive(Cluster& cluster, const ClusterJobPtr& job) {
  const std::string token = TRY(cluster.store.token_of(job->record.id));
  const std::string work = TRY(cluster.store.launch(job->record.id));
  TRY(cluster.store.revive(job->record, encode(job->course), token, work));
  track(cluster, job);
  return {};
}

Status serve(Cluster& cluster, const Call& call, const RestoreRequest& request) {
  if (request.output) {
    TRY(find_job(cluster, call, request.id, Act::kRunAgain));
    return fail(
        "job {} goes on writing to its own file; --output is for a job that wrote to a terminal or a pipe",
        request.id.text);
  }
  return run_again(cluster, call, {request.id, request.token, request.limits, true, request.force});
}

Status serve(Cluster& cluster, const Call& call, const RequeueRequest& request) {
  return run_again(cluster, call, {request.id, request.token});
}

}  // namespace bridle::controller
