#include "controller/rounds/arrays.h"

#include <algorithm>
#include <set>
#include <utility>

#include "common/model/efficiency.h"
#include "common/text/array_text.h"
#include "controller/rounds/attempts.h"
#include "controller/rounds/intake.h"
#include "controller/rounds/rounds.h"

namespace bridle::controller {
namespace {

void end_if_over(Cluster& cluster, const ClusterJobPtr& array) {
  JobRecord& record = array->record;
  cluster.round.changed.insert(array);
  if (!record.array->is_over() || record.state == JobState::kEnded) {
    return;
  }
  take_outcome(cluster, record.id, record);
  const ArrayRuntimeState& runtime = array->runtime.array;
  if (runtime.has_reruns) {
    record.array->used = recount_tasks(cluster, record.id, *record.array).value_or(record.array->used);
  }
  array->blocker = runtime.blocked.empty() ? std::nullopt : runtime.blocked_by;
  conclude_job(cluster, array, runtime.is_cancelled ? EndReason::kCancelled : *record.reason);
  note(cluster, array,
       {.action = EventKind::kFinish,
        .rule = spelt_like<Rule>(*record.reason),
        .message = "its tasks have ended: " + task_counts(*record.array)});
}

// Nothing for one that has been purged, whose failures were counted before that.
std::optional<ArrayStatus> status_of(Cluster& cluster, const JobId& array) {
  const auto live = cluster.jobs.find(array);
  return live != cluster.jobs.end()
             ? live->second->record.array
             : cluster.store.record(array).value_or(std::nullopt).value_or(JobRecord()).array;
}

void cancel_behind_failures(Cluster& cluster, const ClusterJobPtr& array, const JobId& other,
                            const ArrayStatus& others) {
  for (const IndexSet* lost : {&others.failed, &others.killed, &others.withdrawn}) {
    if (const IndexSet doomed = intersection(array->record.array->waiting, *lost); !doomed.empty()) {
      note(cluster, array,
           {.action = EventKind::kEnd,
            .rule = Rule::kAfter,
            .message = fmt::format("the same tasks of job {0} did not succeed, as --after each:{0} needs",
                                   other.text),
            .evidence = {fact("indexes", format_indexes(doomed, kMostRangesShown))}});
      cancel_waiting_tasks(cluster, array, doomed, other);
    }
  }
}

}  // namespace

ClusterJobPtr live_array_of(const Cluster& cluster, const JobId& task) {
  const auto found = index_of(task) ? cluster.jobs.find(array_of(task)) : cluster.jobs.end();
  return found != cluster.jobs.end() && found->second->record.array ? found->second : nullptr;
}

std::vector<ClusterJobPtr> live_tasks(const Cluster& cluster, const JobId& array) {
  std::vector<ClusterJobPtr> tasks;
  for (auto next = cluster.jobs.upper_bound(array);
       next != cluster.jobs.end() && array_of(next->first) == array; ++next) {
    tasks.push_back(next->second);
  }
  return tasks;
}

ClusterJobPtr task_of(const ClusterJob& array, int64_t index) {
  const JobRecord& whole = array.record;
  const auto task = std::make_shared<ClusterJob>();
  task->record = {static_cast<const JobSpec&>(whole),
                  {.state = whole.state == JobState::kHeld ? JobState::kHeld : JobState::kQueued,
                   .queueing = whole.queueing}};
  task->record.id = task_id(whole.id, index);
  if (auto& key = task->record.sharing.saving.key) {
    *key += fmt::format("-{}", index);
  }
  task->runtime = array.runtime;
  task->runtime.array = {};
  task->runtime.mail.clear();
  task->runtime.submitted_on.reset();
  task->runtime.desired = {};
  for (const JobId& other : array.runtime.array.each_of) {
    task->runtime.after.push_back({After::kOk, task_id(other, index)});
  }
  name_files(*task);
  return task;
}

ClusterJobPtr split_task(Cluster& cluster, const ClusterJobPtr& array, int64_t index) {
  const ClusterJobPtr task = task_of(*array, index);
  const std::string token = task_token(cluster.store.token_of(array->record.id).value_or(""), index);
  cluster.store.require(cluster.store.add(
      task->record, token, std::nullopt, [&] { return encode(task->runtime); },
      row_key(task->record.id, kClusterPrefix)));
  track(cluster, task);
  count_as_live(cluster, array, index);
  return task;
}

std::string task_token(std::string_view token, int64_t index) { return fmt::format("{}_{}", token, index); }

void count_as_live(Cluster& cluster, const ClusterJobPtr& array, int64_t index) {
  ArrayStatus& status = *array->record.array;
  for (IndexSet* before :
       {&status.waiting, &status.failed, &status.killed, &status.withdrawn, &array->runtime.array.blocked}) {
    before->erase(index);
  }
  status.live.insert(index, status.tasks);
  cluster.round.changed.insert(array);
}

void count_end_of_task(Cluster& cluster, const ClusterJob& task) {
  if (const ClusterJobPtr array = live_array_of(cluster, task.record.id)) {
    ArrayStatus& status = *array->record.array;
    const int64_t index = *index_of(task.record.id);
    const bool was_live = status.live.erase(index);
    if (was_live) {
      count_task(status.used, task.record);
    }
    if (was_live && !task.record.has_succeeded()) {
      (task.record.reason == EndReason::kCancelled ? status.killed : status.failed)
          .insert(index, status.tasks);
    }
    end_if_over(cluster, array);
  }
}

std::optional<TaskUsage> recount_tasks(Cluster& cluster, const JobId& array, const ArrayStatus& status) {
  constexpr int64_t kMostRowsRead = 2000;
  if (status.tasks.size() > kMostRowsRead) {
    return std::nullopt;
  }
  TaskUsage used;
  for (const int64_t index : status.tasks.members()) {
    if (const auto task = cluster.store.record(task_id(array, index)).value_or(std::nullopt);
        task && task->state == JobState::kEnded) {
      count_task(used, *task);
    }
  }
  return used;
}

void review_cancelled_tasks(Cluster& cluster, const ClusterJobPtr& array) {
  const ArrayStatus& status = *array->record.array;
  ArrayRuntimeState& runtime = array->runtime.array;
  const int64_t count = status.withdrawn.size() + status.killed.size() - runtime.blocked.size();
  if (std::exchange(runtime.cancelled_count, count) != count) {
    // So that no earlier word of them is taken for news.
    ++array->runtime.desired.id.attempt;
    cluster.round.arrays_to_tell_of.insert(array);
  }
}

void tell_of_cancelled_tasks(Cluster& cluster) {
  for (const ClusterJobPtr& array : std::exchange(cluster.round.arrays_to_tell_of, {})) {
    const JobRecord& record = array->record;
    const ClusterRuntimeState& runtime = array->runtime;
    if (!runtime.submitted_on || record.state == JobState::kEnded) {
      continue;
    }
    // Those that another job's end has cancelled would be cancelled again.
    IndexSet cancelled = record.array->cancelled();
    for (const int64_t index : runtime.array.blocked.members()) {
      cancelled.erase(index);
    }
    const std::string token = cluster.store.token_of(record.id).value_or("");
    cluster.round.orders[*runtime.submitted_on].cancelled.push_back(
        {{record.id, runtime.desired.id.attempt, submission_of(record.uid, token)}, std::move(cancelled)});
  }
}

void cancel_waiting_tasks(Cluster& cluster, const ClusterJobPtr& array,
                          const std::optional<IndexSet>& indexes, const std::optional<JobId>& blocker) {
  ArrayStatus& status = *array->record.array;
  ArrayRuntimeState& runtime = array->runtime.array;
  IndexSet doomed = indexes ? IndexSet() : std::exchange(status.waiting, {});
  for (const int64_t index : intersection(status.waiting, indexes.value_or(IndexSet())).members()) {
    status.waiting.erase(index);
    doomed.insert(index, status.tasks);
  }
  if (IndexSet copy = doomed; blocker) {
    runtime.blocked.take_all(copy, status.tasks);
    runtime.blocked_by = blocker;
  } else if (!indexes) {
    runtime.blocked = {};
  }
  status.withdrawn.take_all(doomed, status.tasks);
  runtime.is_cancelled |= !indexes;
  cluster.needs_plan = true;
  end_if_over(cluster, array);
}

void show_live_tasks(const Cluster& cluster, const JobId& array, JobRecord& record) {
  ArrayStatus& status = *record.array;
  std::set<std::string> nodes;
  for (const ClusterJobPtr& task : live_tasks(cluster, array)) {
    const JobState state = task->record.state;
    if (!status.live.contains(*index_of(task->record.id))) {
      continue;
    }
    if (state == JobState::kRunning || state == JobState::kSuspended) {
      ++(state == JobState::kRunning ? status.running : status.suspended);
      nodes.insert(task->record.nodes.begin(), task->record.nodes.end());
    }
    status.checkpointed += state == JobState::kCheckpointed && task->record.is_at_rest() ? 1 : 0;
  }
  record.nodes.assign(nodes.begin(), nodes.end());
  record.state = status.running > 0                                ? JobState::kRunning
                 : status.suspended > 0                            ? JobState::kSuspended
                 : status.checkpointed > 0 && status.queued() == 0 ? JobState::kCheckpointed
                                                                   : record.state;
}

void take_outcome(Cluster& cluster, const JobId& array, JobRecord& record) {
  const auto index = record.array->failed.next();
  const auto failed =
      index ? cluster.store.record(task_id(array, *index)).value_or(std::nullopt) : std::nullopt;
  const bool has_succeeded = !record.array->has_failures();
  record.reason = failed ? failed->reason : has_succeeded ? EndReason::kExited : EndReason::kCancelled;
  record.exit_code = failed ? failed->exit_code : has_succeeded ? std::optional(0) : std::nullopt;
  record.signal = failed ? failed->signal : std::nullopt;
  record.reason = record.reason.value_or(EndReason::kCancelled);
}

std::vector<int64_t> ready_tasks(Cluster& cluster, const ClusterJobPtr& array, int64_t most) {
  std::vector<IndexSet> unfinished;
  for (const JobId& other : array->runtime.array.each_of) {
    if (auto others = status_of(cluster, other)) {
      cancel_behind_failures(cluster, array, other, *others);
      unfinished.push_back(std::move(others->waiting));
      unfinished.push_back(std::move(others->live));
    }
  }
  const IndexSet& waiting = array->record.array->waiting;
  std::vector<int64_t> ready;
  for (auto index = waiting.next(); index && std::ssize(ready) < most; index = waiting.next(*index + 1)) {
    const auto ahead =
        std::ranges::find_if(unfinished, [&](const IndexSet& set) { return set.contains(*index); });
    if (ahead == unfinished.end()) {
      ready.push_back(*index);
    } else {
      index = ahead->range_of(*index)->last;
    }
  }
  return ready;
}

}  // namespace bridle::controller
