#include "common/base/text.h"
#include "controller/cluster.h"
#include "enforce/policy/admit_sharing.h"
#include "enforce/policy/scalars.h"

namespace bridle::controller {
namespace {

constexpr size_t kMostDependencies = 1000;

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
  if (cluster.jobs_by_user[call.caller.uid] >= cluster.settings.quota.live_jobs) {
    return fail(
        "{} has {} live jobs, which is the most for one user (live_jobs in the controller's [quota]); wait "
        "for some to end",
        call.caller.user, cluster.settings.quota.live_jobs);
  }
  for (const Dependency& dependency : work.after) {
    if (const auto found = find_job(cluster, call, dependency.job, false); !found) {
      return fail("--after: {}", found.error().message);
    }
  }
  return {};
}

// Expediting is checked with the job's other favours, once its bank is known.
Result<Sharing> sharing_for(const Cluster& cluster, const JobOptions& options) {
  Sharing sharing = TRY(admit_sharing(options.sharing, Settings(), Identity(),
                                      {.limits = options.limits, .can_run_again = true}));
  if (sharing.saving.by) {
    sharing.saving.key = fmt::format("cluster-{}-{}", cluster.session, time_now().time_since_epoch().count());
  }
  return sharing;
}

}  // namespace

Status serve(Cluster& cluster, const Call& call, const SubmitRequest& request) {
  if (const auto earlier = TRY(cluster.store.job_with_token(call.caller.uid, request.token))) {
    call.reply(Accepted{.id = *earlier, .state = JobState::kQueued});
    return {};
  }
  TRY(check_submission(cluster, call, request));
  const auto job = std::make_shared<ClusterJob>();
  JobRecord& record = job->record = {.name = request.options.name,
                                     .user = call.caller.user,
                                     .uid = call.caller.uid,
                                     .command = request.command,
                                     .directory = request.directory,
                                     .limits = request.options.limits,
                                     .state = request.held ? JobState::kHeld : JobState::kQueued,
                                     .submitted_at = time_now(),
                                     .node_count = request.nodes};
  record.sharing = TRY(sharing_for(cluster, request.options));
  job->course = {.owner = {call.caller.uid, call.caller.user, call.caller.groups},
                 .nodes = request.nodes,
                 .each_node = request.each_node,
                 .interactive = request.interactive,
                 .features = request.features,
                 .after = request.after,
                 .begin = request.begin};
  QueueWishes wishes = request.wishes;
  wishes.job_class = record.sharing.job_class;
  const std::vector<std::string> favours = TRY(grant_wishes(cluster, call, wishes, *job));
  TRY(fit_to_bank(cluster, *job));
  record.queueing->held_by.resize(request.held ? 1 : 0, Authority::kOwner);
  TRY(check_could_ever_run(cluster.settings.placement, hosts_of(cluster), claim_of(*job)));
  cluster.stored = cluster.store.add(record, request.token, encode(request), [&] {
    record.output = request.paths.output.value_or(
        fmt::format("{}/bridle-{}.out", request.default_output_directory, record.id.text));
    return encode(job->course);
  });
  cluster.jobs[record.id] = job;
  ++cluster.jobs_by_user[record.uid];
  count_if_queued(cluster, *job);
  for (const std::string& favour : favours) {
    note(cluster, job, deed_of(call, "set", favour, "permit"));
  }
  cluster.needs_plan = true;
  call.reply(Accepted{.id = record.id, .state = record.state});
  return {};
}

}  // namespace bridle::controller
