#include "common/base/files.h"
#include "common/base/text.h"
#include "controller/cluster.h"
#include "enforce/policy/admit_sharing.h"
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
    if (const auto found = find_job(cluster, call, dependency.job, Act::kList); !found) {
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

Result<ClusterJobPtr> job_of(const Cluster& cluster, const Principal& owner, const SubmitRequest& work) {
  const auto job = std::make_shared<ClusterJob>();
  job->record = {.name = work.options.name,
                 .user = owner.user,
                 .uid = owner.uid,
                 .command = work.command,
                 .directory = work.directory,
                 .limits = work.options.limits,
                 .state = work.held ? JobState::kHeld : JobState::kQueued,
                 .submitted_at = time_now(),
                 .node_count = work.nodes};
  job->record.sharing = TRY(sharing_for(cluster, work.options));
  job->course = {.owner = owner,
                 .nodes = work.nodes,
                 .each_node = work.each_node,
                 .interactive = work.interactive,
                 .features = work.features,
                 .after = work.after,
                 .begin = work.begin};
  return job;
}

void enqueue(Cluster& cluster, const ClusterJobPtr& job, const SubmitRequest& work, bool keeps_work,
             std::optional<int64_t> number) {
  JobRecord& record = job->record;
  const auto named_course = [&] {
    record.output = work.paths.output.value_or(
        fmt::format("{}/bridle-{}.out", work.default_output_directory, record.id.text));
    return encode(job->course);
  };
  must_store(cluster,
             cluster.store.add(record, work.token, keeps_work ? std::optional(encode(work)) : std::nullopt,
                               named_course, number));
  cluster.highest_id = std::max(cluster.highest_id, job_number(record.id, kClusterPrefix).value_or(0));
  track(cluster, job);
}

Status serve(Cluster& cluster, const Call& call, const SubmitRequest& request) {
  if (const auto earlier = TRY(cluster.store.job_with_token(call.caller.uid, request.token))) {
    call.reply(Accepted{.id = *earlier, .state = JobState::kQueued});
    return {};
  }
  TRY(check_submission(cluster, call, request));
  const ClusterJobPtr job =
      TRY(job_of(cluster, {call.caller.uid, call.caller.user, call.caller.groups}, request));
  JobRecord& record = job->record;
  job->course.submitted_on = call.node;
  TRY(check_quotas(cluster, record, {std::ssize(encode(request)) + std::ssize(encode(record))}));
  QueueWishes wishes = request.wishes;
  wishes.job_class = record.sharing.job_class;
  const std::vector<std::string> favours = TRY(grant_wishes(cluster, call, wishes, *job));
  TRY(fit_to_bank(cluster, *job));
  record.queueing->held_by.resize(request.held ? 1 : 0, Authority::kOwner);
  TRY(check_could_ever_run(cluster.settings.placement, hosts_of(cluster), claim_of(*job)));
  enqueue(cluster, job, request);
  for (const std::string& favour : favours) {
    note(cluster, job, deed_of(call, "set", favour, "permit"));
  }
  call.reply(Accepted{.id = record.id, .state = record.state});
  settle_dependencies(cluster, job);
  return {};
}

}  // namespace bridle::controller
