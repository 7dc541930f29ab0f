#include "controller/rounds/intake.h"

#include <algorithm>

#include "common/text/file_patterns.h"
#include "controller/rounds/arrays.h"
#include "controller/rounds/rounds.h"
#include "enforce/policy/admit_sharing.h"

namespace bridle::controller {
namespace {

// Expediting is checked with the job's other privileges, once its bank is known.
Result<Sharing> sharing_for(const Cluster& cluster, const JobOptions& options) {
  Sharing sharing = TRY(admit_sharing(options.sharing, Settings(), Identity(),
                                      {.limits = options.limits, .can_run_again = true}));
  if (sharing.saving.by) {
    sharing.saving.key = fmt::format("cluster-{}-{}", cluster.session, time_now().time_since_epoch().count());
  }
  return sharing;
}

}  // namespace

Result<ClusterJobPtr> job_of(const Cluster& cluster, const Principal& owner, const SubmitRequest& work) {
  const auto job = std::make_shared<ClusterJob>();
  job->record = {{.name = work.options.name,
                  .user = owner.user,
                  .uid = owner.uid,
                  .command = work.command,
                  .directory = work.directory,
                  .limits = work.options.limits,
                  .submitted_at = time_now(),
                  .node_count = work.nodes,
                  .labels = work.labels},
                 {.state = work.held ? JobState::kHeld : JobState::kQueued}};
  job->record.sharing = TRY(sharing_for(cluster, work.options));
  job->runtime = {.owner = owner,
                  .nodes = work.nodes,
                  .each_node = work.each_node,
                  .interactive = work.interactive,
                  .features = work.features,
                  .after = work.after,
                  .begin = work.begin,
                  .node_choice = work.node_choice,
                  .mail = work.mail,
                  .error_pattern = work.paths.error};
  if (!work.stream) {
    job->runtime.output_pattern =
        work.paths.output.value_or(default_output_in(work.default_output_directory));
  }
  if (work.array) {
    job->record.array = {*work.array, work.array->tasks};
  }
  for (const Dependency& dependency : work.after) {
    job->runtime.array.each_of.insert(job->runtime.array.each_of.end(),
                                      dependency.kind == After::kEach ? 1 : 0, dependency.job);
  }
  std::erase_if(job->runtime.after,
                [](const Dependency& dependency) { return dependency.kind == After::kEach; });
  return job;
}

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

void name_files(ClusterJob& job) {
  JobRecord& record = job.record;
  for (auto [file, pattern] : {std::tie(record.output, job.runtime.output_pattern),
                               std::tie(record.error, job.runtime.error_pattern)}) {
    if (pattern) {
      file = record.array
                 ? *pattern
                 : expand_patterns(*pattern, record, record.nodes.empty() ? "%N" : record.nodes.front());
    }
  }
}

void enqueue(Cluster& cluster, const ClusterJobPtr& job, const SubmitRequest& work, bool keeps_work,
             std::optional<int64_t> row) {
  JobRecord& record = job->record;
  const auto named_runtime = [&] {
    name_files(*job);
    return encode(job->runtime);
  };
  cluster.store.require(cluster.store.add(
      record, work.token, keeps_work ? std::optional(encode(work)) : std::nullopt, named_runtime, row));
  cluster.highest_id = std::max(cluster.highest_id, job_number(record.id, kClusterPrefix).value_or(0));
  track(cluster, job);
}

Result<ClusterJobPtr> ended_job(Cluster& cluster, const JobId& id) {
  auto stored = TRY(cluster.store.job_to_run_again(id));
  if (!stored) {
    return nullptr;
  }
  const auto job = std::make_shared<ClusterJob>();
  job->record = std::move(stored->record);
  job->runtime = TRY(decode<ClusterRuntimeState>(stored->runtime));
  return job;
}

Result<ClusterJobPtr> reopen_array(Cluster& cluster, const JobId& id) {
  const auto live = cluster.jobs.find(id);
  const bool is_tracked = live != cluster.jobs.end();
  const ClusterJobPtr array = is_tracked ? live->second : TRY(ended_job(cluster, id));
  if (!array) {
    return fail("the script and environment of job {} are no longer kept; submit it again", id.text);
  }
  JobRecord& record = array->record;
  array->runtime.array.is_cancelled = false;
  if (record.state == JobState::kEnded) {
    record.state = record.queueing->held_by.empty() ? JobState::kQueued : JobState::kHeld;
    record.exit_code = record.signal = std::nullopt;
    record.reason.reset();
    record.ended_at.reset();
    record.limits.stop_at = record.limits.stop_at > time_now() ? record.limits.stop_at : std::nullopt;
    // So that no receipt of its last end is taken for news.
    ++array->runtime.desired.id.attempt;
  }
  TRY(is_tracked ? Status() : revive(cluster, array));
  return array;
}

Status revive(Cluster& cluster, const ClusterJobPtr& job) {
  if (const auto index = index_of(job->record.id)) {
    const ClusterJobPtr array = TRY(reopen_array(cluster, array_of(job->record.id)));
    array->runtime.array.has_reruns = true;
    count_as_live(cluster, array, *index);
  }
  const std::string token = TRY(cluster.store.token_of(job->record.id));
  const std::string work = TRY(cluster.store.launch(job->record.id));
  TRY(cluster.store.revive(job->record, encode(job->runtime), token, work));
  track(cluster, job);
  return {};
}

Call call_from(const Cluster& cluster, const std::string& node, const Principal& caller) {
  const ControllerAccess& access = cluster.settings.access;
  Call call{.caller = {caller.uid, caller.user, caller.groups}, .node = node};
  call.is_operator =
      is_listed(access.operators, call.caller) && std::ranges::count(access.operator_nodes, node) > 0;
  call.caller.is_cluster_operator = call.is_operator;
  call.is_vouched_for = access.uids.holds(caller.uid);
  return call;
}

}  // namespace bridle::controller
