#include "common/util/files.h"
#include "controller/accounting/entitlement.h"
#include "controller/api/api.h"
#include "controller/rounds/eligibility.h"
#include "controller/rounds/intake.h"
#include "controller/rounds/rounds.h"
#include "controller/schedule/job_request.h"
#include "enforce/policy/scalars.h"

namespace bridle::controller {
namespace {

constexpr size_t kMostDependencies = 1000;
constexpr size_t kLongestToken = 64;

Status check_submission(Cluster& cluster, const Call& call, const SubmitRequest& work) {
  const UidRange uids = cluster.settings.access.uids;
  if (!call.is_vouched_for) {
    return fail(
        "the cluster takes jobs only of uids {} to {}, not of uid {} (uids in the controller's [access]); "
        "submit it as an ordinary user",
        uids.first, uids.last, call.caller.uid);
  }
  if (work.command.empty() || work.nodes < 1 || work.after.size() > kMostDependencies) {
    return fail("a job needs a command and a node, and may wait for at most {} others", kMostDependencies);
  }
  if (work.token.size() > kLongestToken || split(work.token).size() != 1) {
    return fail("the request's token must be one word of at most {} bytes", kLongestToken);
  }
  TRY(validate(work.options));
  TRY(check_stop_time(work.options.limits, time_now()));
  if (work.options.limits.stop_at && work.begin >= work.options.limits.stop_at) {
    return fail("--begin is not before --stop-at, so the job could never run");
  }
  if (work.options.sharing.saving.key) {
    return fail("--resume is for `bridle run`; a cluster's job is restored by its id");
  }
  if (work.nodes > 1 && asks_for_checkpoints(work.options.sharing)) {
    return fail(
        "a job on several nodes cannot be checkpointed; have it save itself on --warn, with --on-preempt "
        "requeue");
  }

  for (const Dependency& dependency : work.after) {
    if (const auto found = find_job(cluster, call, dependency.job); !found) {
      return fail("--after: {}", found.error().message);
    }
  }
  return {};
}

}  // namespace

Status check_quotas(Cluster& cluster, const JobRecord& record, Bytes size) {
  const QuotaSettings& quota = cluster.settings.quota;
  if (cluster.jobs_by_user[record.uid] >= quota.live_jobs) {
    return fail(
        "{} has {} live jobs, which is the most for one user (live_jobs in the controller's [quota]); wait "
        "for some to end",
        record.user, quota.live_jobs);
  }
  return cluster.store.check_share(record.uid, record.user, size, quota.store);
}

Status serve(Api& api, const Call& call, const SubmitRequest& request) {
  if (const auto earlier = TRY(api.cluster.store.job_with_token(call.caller.uid, request.token))) {
    call.reply(Accepted{.id = *earlier, .state = JobState::kQueued});
    return {};
  }
  TRY(check_submission(api.cluster, call, request));
  const ClusterJobPtr job =
      TRY(job_of(api.cluster, {call.caller.uid, call.caller.user, call.caller.groups}, request));
  JobRecord& record = job->record;
  job->runtime.submitted_on = call.node;
  TRY(check_quotas(api.cluster, record, {std::ssize(encode(request)) + std::ssize(encode(record))}));
  QueueWishes wishes = request.wishes;
  wishes.job_class = record.sharing.job_class;
  const std::vector<std::string> privileges = TRY(grant_wishes(api.cluster.accounting, call, wishes, *job));
  TRY(fit_to_bank(api.cluster.accounting, *job));
  record.queueing->held_by.resize(request.held ? 1 : 0, Authority::kOwner);
  TRY(check_could_ever_run(api.cluster.settings.placement, hosts_of(api.cluster), request_of(*job)));
  enqueue(api.cluster, job, request);
  for (const std::string& privilege : privileges) {
    note(api.cluster, job, event_by(call, EventKind::kSet, privilege, Rule::kPermit));
  }
  call.reply(Accepted{.id = record.id, .state = record.state});
  settle_dependencies(api.cluster, job);
  return {};
}

}  // namespace bridle::controller
