#include <algorithm>

#include "common/text/array_text.h"
#include "common/text/file_patterns.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "controller/accounting/entitlement.h"
#include "controller/accounting/queues.h"
#include "controller/api/api.h"
#include "controller/api/array_requests.h"
#include "controller/rounds/dependencies.h"
#include "controller/rounds/hosts.h"
#include "controller/rounds/intake.h"
#include "controller/rounds/rounds.h"
#include "controller/schedule/gates.h"
#include "controller/schedule/job_request.h"
#include "enforce/policy/scalars.h"

namespace bridle::controller {
namespace {

constexpr size_t kMostDependencies = 1000;
constexpr size_t kLongestToken = 64;

Status check_array(const SubmitRequest& work) {
  const ArraySpec& array = *work.array;
  if (array.tasks.empty() || array.tasks.ranges.size() > kMostRanges || !array.tasks.is_well_formed() ||
      array.limit.value_or(1) < 1) {
    return fail("--array needs from 1 to {} ranges in order, of indexes up to {}", kMostRanges,
                kHighestIndex);
  }
  if (work.paths.report && !has_pattern(*work.paths.report, "ja")) {
    return fail("the tasks would overwrite one another's --report; put %a in its name");
  }
  return {};
}

Status check_each(Cluster& cluster, const SubmitRequest& work, const JobId& other) {
  const auto live = cluster.jobs.find(other);
  const auto others = (live != cluster.jobs.end() ? live->second->record
                                                  : TRY(cluster.store.record(other)).value_or(JobRecord()))
                          .array;
  if (!work.array || !others) {
    return fail("--after each: goes from one array to another, and {} is none",
                work.array ? "job " + printable(other.text) : "this job");
  }
  for (auto index = work.array->tasks.next(); index; index = work.array->tasks.next(*index + 1)) {
    if (!others->tasks.contains(*index)) {
      return fail("--after each:{0}: job {0} has no task {1}; its tasks are {2}", other.text, *index,
                  format_indexes(others->tasks, kMostRangesShown));
    }
  }
  return {};
}

Status check_nodes(const Cluster& cluster, const SubmitRequest& work) {
  const NodeChoice& choice = work.node_choice;
  for (const auto* names : {&choice.among, &choice.barred}) {
    for (const std::string& name : *names) {
      if (!cluster.members.contains(name)) {
        return fail("there is no node {}; `bridle nodes` lists them", quote(name));
      }
    }
  }
  return choice.exclusive && work.options.sharing.is_gang()
             ? fail("a gang shares its nodes, so it cannot be --exclusive")
             : Status();
}

Status check_variables(const SubmitRequest& work) {
  constexpr size_t kMostVariables = 128;
  if (work.variables.size() > kMostVariables ||
      (!work.ranks.empty() && std::ssize(work.ranks) != work.nodes)) {
    return fail("a job may have {} variables with patterns, and one count of ranks for each node",
                kMostVariables);
  }
  return check_labels(work.labels);
}

Status check_shell(const SubmitRequest& work) {
  const Sharing& sharing = work.options.sharing;
  return work.array || work.each_node || asks_for_checkpoints(sharing) ||
                 sharing.on_preempt == OnPreempt::kRequeue ||
                 sharing.on_node_failure == OnNodeFailure::kRequeue
             ? fail("a shell needs its terminal, so it cannot be checkpointed or requeued")
             : Status();
}

// Until it is placed, an exclusive job counts as the smallest node that could take it.
void size_to_a_node(std::span<const Host> hosts, ClusterJob& job) {
  const auto& [among, barred, exclusive] = job.runtime.node_choice;
  std::optional<Cpus> least;
  for (const Host& host : hosts) {
    if (host.size.slots >= slots_of(job.record.limits) &&
        placing::missing_from(host.features, job.runtime.features).empty() &&
        std::ranges::count(barred, host.name) == 0 &&
        (among.empty() || std::ranges::count(among, host.name) > 0)) {
      least = std::min(least.value_or(Cpus::max()), host.size.slots);
    }
  }
  job.record.limits.slots = least ? least : job.record.limits.slots;
}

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
  TRY(check_variables(work));
  TRY(work.array ? check_array(work) : Status());
  TRY(work.stream ? check_shell(work) : Status());
  TRY(check_stop_time(work.options.limits, time_now()));
  if (work.options.limits.stop_at && work.begin >= work.options.limits.stop_at) {
    return fail("--begin is not before --stop-at, so the job could never run");
  }
  if (work.options.sharing.saving.key) {
    return fail("--resume is for `bridle run`; a cluster's job is restored by its id");
  }
  if (const Sharing& sharing = work.options.sharing;
      work.nodes > 1 && asks_for_checkpoints(sharing) && sharing.saving.by != SavedBy::kSignal &&
      !sharing.saving.directory && std::ranges::none_of(cluster.members, [](const auto& node) {
        return node.second.offer.image_directory.has_value();
      })) {
    return fail(
        "CRIU saves a job on several nodes only to a directory that they share; name one with "
        "--checkpoint-dir");
  }

  for (const Dependency& dependency : work.after) {
    if (const Status found = check_exists(cluster, call, dependency.job); !found) {
      return fail("--after: {}", found.error().message);
    }
    TRY(dependency.kind == After::kEach ? check_each(cluster, work, dependency.job) : Status());
  }
  return check_nodes(cluster, work);
}

}  // namespace

Status check_labels(const std::vector<std::string>& labels) {
  constexpr size_t kMostLabels = 32;
  constexpr size_t kLongestLabel = 4096;
  return labels.size() <= kMostLabels &&
                 std::ranges::all_of(labels,
                                     [](const std::string& label) { return label.size() <= kLongestLabel; })
             ? Status()
             : fail("a job may have {} labels, such as its comment, of {} bytes each", kMostLabels,
                    kLongestLabel);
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
  const EmptyCluster& nodes = empty_cluster(api.cluster);
  if (request.node_choice.exclusive) {
    size_to_a_node(nodes.hosts(), *job);
  }
  const std::vector<std::string> notices =
      TRY(enter_queue(api.cluster.accounting, api.cluster.queue_states, nodes, wishes.queue, *job));
  TRY(fit_to_bank(api.cluster.accounting, *job));
  record.queueing->held_by.resize(request.held ? 1 : 0, Authority::kOwner);
  TRY(nodes.check_could_run(request_of(*job)));
  if (request.dry_run) {
    call.reply(Done{});
    return {};
  }
  SubmitRequest work = request;
  if (work.stream) {
    work.stream->peer = call.node;
  }
  enqueue(api.cluster, job, work);
  for (const std::string& privilege : privileges) {
    note(api.cluster, job, event_by(call, EventKind::kSet, privilege, Rule::kPermit));
  }
  call.reply(Accepted{.id = record.id, .state = record.state, .notices = notices});
  settle_dependencies(api.cluster, job);
  return {};
}

}  // namespace bridle::controller
