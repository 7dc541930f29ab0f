#include "controller/rounds/intake.h"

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
                  .node_count = work.nodes},
                 {.state = work.held ? JobState::kHeld : JobState::kQueued}};
  job->record.sharing = TRY(sharing_for(cluster, work.options));
  job->runtime = {.owner = owner,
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
  const auto named_runtime = [&] {
    record.output = work.paths.output.value_or(
        fmt::format("{}/bridle-{}.out", work.default_output_directory, record.id.text));
    return encode(job->runtime);
  };
  cluster.store.require(cluster.store.add(
      record, work.token, keeps_work ? std::optional(encode(work)) : std::nullopt, named_runtime, number));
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

Status revive(Cluster& cluster, const ClusterJobPtr& job) {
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
