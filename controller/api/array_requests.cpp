#include "controller/api/array_requests.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "common/text/array_text.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "controller/accounting/entitlement.h"
#include "controller/api/reruns.h"
#include "controller/rounds/arrays.h"
#include "controller/rounds/attempts.h"
#include "controller/rounds/eligibility.h"
#include "controller/rounds/intake.h"
#include "controller/rounds/rounds.h"
#include "enforce/policy/requests.h"

namespace bridle::controller {
namespace {

// Each is a job of its own from then on.
constexpr int64_t kMostTasksChanged = 20'000;

// Some or all of one array's tasks.
struct Selection {
  JobId id;             // as it was given
  ClusterJobPtr array;  // one that has ended is in no table
  IndexSet indexes;

  [[nodiscard]] bool is_whole() const { return id == array->record.id; }
  [[nodiscard]] const ArrayStatus& status() const { return *array->record.array; }
};

Result<ClusterJobPtr> array_named(Cluster& cluster, const JobId& id) {
  if (const auto live = cluster.jobs.find(id); live != cluster.jobs.end()) {
    return live->second->record.array ? live->second : nullptr;
  }
  auto record = TRY(cluster.store.record(id));
  if (!record || !record->array) {
    return nullptr;
  }
  const ClusterJobPtr kept = TRY(ended_job(cluster, id));
  return kept ? kept : std::make_shared<ClusterJob>(ClusterJob{.record = std::move(*record)});
}

// Nothing for an id that names a job with a row of its own, or nothing at all.
Result<std::optional<Selection>> select(Cluster& cluster, const Call& call, const JobId& id) {
  const JobId whole = array_of(id);
  const auto index = index_of(id);
  const ClusterJobPtr array = index && cluster.jobs.contains(id) ? nullptr : TRY(array_named(cluster, whole));
  if (!array) {
    return std::nullopt;
  }
  const ArrayStatus& status = *array->record.array;
  if (index && status.tasks.contains(*index) && !status.waiting.contains(*index) &&
      !status.withdrawn.contains(*index)) {
    return std::nullopt;
  }
  TRY(find_job(cluster, call, whole));
  if (id == whole) {
    return Selection{id, array, status.tasks};
  }
  const auto asked = parse_indexes(std::string_view(id.text).substr(whole.text.size() + 1));
  if (!asked) {
    return fail("the tasks in {}: {}", quote(id.text), asked.error().message);
  }
  IndexSet indexes = intersection(status.tasks, *asked);
  if (indexes.empty()) {
    return fail("there is no task {}; those of job {} are {}", quote(id.text), whole.text,
                format_indexes(status.tasks, kMostRangesShown));
  }
  return Selection{id, array, std::move(indexes)};
}

JobRecord record_of_task(Cluster& cluster, const Selection& selection, int64_t index) {
  if (auto own = cluster.store.record_with_events(selection.id).value_or(std::nullopt)) {
    return *std::move(own);
  }
  const ClusterJobPtr task = task_of(*selection.array, index);
  if (selection.status().withdrawn.contains(index)) {
    task->record.state = JobState::kEnded;
    task->record.reason = EndReason::kCancelled;
    task->record.events = cluster.store.with_events(selection.array->record).events;
    task->record.ended_at = selection.array->record.ended_at;
  } else {
    task->waiting_for = reasons_for_waiting(*selection.array);
    add_outlook(cluster, *task, task->record);
  }
  return task->record;
}

// A range looks like an array of only those tasks.
JobRecord record_of(Cluster& cluster, const Call& call, const Selection& selection) {
  if (const auto index = index_of(selection.id)) {
    return as_seen_by(call, record_of_task(cluster, selection, *index));
  }
  JobRecord record = record_for(cluster, call, *selection.array);
  if (selection.is_whole()) {
    return record;
  }
  ArrayStatus& status = *record.array;
  for (IndexSet* set :
       {&status.tasks, &status.waiting, &status.live, &status.failed, &status.killed, &status.withdrawn}) {
    *set = intersection(*set, selection.indexes);
  }
  status.running = status.suspended = status.checkpointed = 0;
  status.used = recount_tasks(cluster, record.id, status).value_or(TaskUsage());
  record.state = status.is_over() ? JobState::kEnded : selection.array->record.state;
  show_live_tasks(cluster, record.id, record);
  if (status.is_over()) {
    take_outcome(cluster, record.id, record);
  }
  record.id = selection.id;
  return record;
}

std::vector<JobId> live_tasks_in(const Cluster& cluster, const Selection& selection,
                                 bool (*wanted)(const ClusterJob&)) {
  std::vector<JobId> ids;
  for (const ClusterJobPtr& task : live_tasks(cluster, selection.array->record.id)) {
    if (selection.indexes.contains(*index_of(task->record.id)) && task->record.state != JobState::kEnded &&
        wanted(*task)) {
      ids.push_back(task->record.id);
    }
  }
  return ids;
}

// Whether nothing more happens to those tasks unless someone asks.
bool is_at_rest(const Cluster& cluster, const ClusterJob& array, const IndexSet& indexes) {
  const ArrayStatus& status = *array.record.array;
  for (auto index = next_in_both(status.live, indexes); index;
       index = next_in_both(status.live, indexes, *index + 1)) {
    const auto task = cluster.jobs.find(task_id(array.record.id, *index));
    if (task != cluster.jobs.end() &&
        (task->second->record.state != JobState::kCheckpointed || task->second->record.comes_back)) {
      return false;
    }
  }
  return !next_in_both(status.waiting, indexes);
}

// Has the request served for each job. The answer is the first refusal, or else what `success` gives.
void fan_out(Api& api, const Call& call, const std::vector<JobId>& ids, Request request,
             const std::function<Reply()>& success) {
  struct Progress {
    size_t missing = 1;
    std::vector<std::string> refusals;
  };
  const auto progress = std::make_shared<Progress>();
  Call each = call;
  each.reply = [call, progress, success](const Reply& reply) {
    std::vector<std::string>& refusals = progress->refusals;
    if (const auto* refusal = std::get_if<Refusal>(&reply)) {
      refusals.push_back(refusal->message);
    }
    if (--progress->missing == 0) {
      const std::string more =
          refusals.size() > 1 ? fmt::format(" (and {} more were refused)", refusals.size() - 1) : "";
      call.reply(refusals.empty() ? success() : Refusal{.message = refusals.front() + more});
    }
  };
  progress->missing += ids.size();
  for (const JobId& id : ids) {
    *job_named_in(request) = id;
    serve_any(api, each, request);
  }
  each.reply(Done{});
}

Status serve_tasks(Api& api, const Call& call, const Selection& selection, const ShowRequest& /*request*/) {
  call.reply(JobReply{record_of(api.cluster, call, selection)});
  return {};
}

Status serve_tasks(Api& api, const Call& call, const Selection& selection, const WaitRequest& request) {
  observe(selection.array, call,
          [&api, call, request, id = selection.id, indexes = selection.indexes,
           array = std::weak_ptr(selection.array)](const ClusterJob& changed) {
            const ArrayStatus& status = *changed.record.array;
            if (const auto index = index_of(id); index && status.live.contains(*index)) {
              serve_any(api, call, request);
              return true;
            }
            const bool is_due = (request.seen && request.seen != changed.record.state) ||
                                is_at_rest(api.cluster, changed, indexes);
            if (is_due) {
              call.reply(JobReply{record_of(api.cluster, call, {id, array.lock(), indexes})});
            }
            return is_due;
          });
  return {};
}

Status serve_tasks(Api& api, const Call& call, const Selection& selection, const KillRequest& request) {
  Cluster& cluster = api.cluster;
  const ClusterJobPtr& array = selection.array;
  const bool had_work = next_in_both(selection.status().waiting, selection.indexes).has_value();
  const std::vector<JobId> tasks =
      live_tasks_in(cluster, selection, [](const ClusterJob& /*task*/) { return true; });
  if (selection.is_whole() && array->record.state != JobState::kEnded) {
    array->blocker.reset();
    end_job(cluster, array, EndReason::kCancelled,
            event_by(call, EventKind::kEnd, "cancelled it with `bridle kill`"));
  } else if (had_work) {
    note(cluster, array,
         event_by(call, EventKind::kEnd,
                  fmt::format("cancelled {} with `bridle kill`", selection.id.text.substr(0, 200))));
    cancel_waiting_tasks(cluster, array, selection.indexes);
  }
  fan_out(api, call, tasks, request, [&cluster, call, selection, was_live = had_work || !tasks.empty()] {
    return was_live ? Reply(Done{}) : JobReply{record_of(cluster, call, selection)};
  });
  return {};
}

// The array itself is what its waiting tasks are made from, so a change of the whole makes no jobs.
template <typename Change>
Status change_unstarted(Api& api, const Call& call, const Selection& selection, const Change& request,
                        const std::function<Reply()>& success) {
  Cluster& cluster = api.cluster;
  const IndexSet to_split =
      selection.is_whole() ? IndexSet() : intersection(selection.status().waiting, selection.indexes);
  if (to_split.size() > std::min(kMostTasksChanged, cluster.settings.quota.live_jobs -
                                                        cluster.jobs_by_user[selection.array->record.uid])) {
    return fail("{} tasks are too many to change one by one; change fewer, or the whole of job {}",
                to_split.size(), selection.array->record.id.text);
  }
  for (const int64_t index : to_split.members()) {
    split_task(cluster, selection.array, index);
  }
  const std::vector<JobId> tasks = live_tasks_in(cluster, selection, [](const ClusterJob& task) {
    return !task.is_placed() && task.record.state != JobState::kCheckpointed;
  });
  if (selection.is_whole()) {
    Call of_array = call;
    of_array.reply = [](const Reply& /*done*/) {};
    TRY(serve(api, of_array, request));
  } else if (tasks.empty()) {
    return fail("no task of {} is waiting; for one that runs, name it alone", quote(selection.id.text));
  }
  fan_out(api, call, tasks, request, success);
  return {};
}

Status serve_tasks(Api& api, const Call& call, const Selection& selection, const HoldRequest& request) {
  return change_unstarted(api, call, selection, request, [] { return Done{}; });
}

Status serve_tasks(Api& api, const Call& call, const Selection& selection, SetRequest request) {
  if (const auto limit = std::exchange(request.wishes.array_limit, std::nullopt)) {
    if (!selection.is_whole() || limit < 1) {
      return fail("--array-limit takes a number from 1, and the id of a whole array");
    }
    TRY(find_live_job(api.cluster, call, selection.id));
    selection.array->record.array->limit = limit == kUnlimitedCount ? std::nullopt : limit;
    note(api.cluster, selection.array,
         event_by(call, EventKind::kSet, "changed how many of its tasks may run at once"));
  }
  return change_unstarted(api, call, selection, request, [&api, call, selection] {
    return JobReply{record_of(api.cluster, call, selection)};
  });
}

// The ended tasks of the selection that have rows. Those that were cancelled as they waited have none.
Result<std::vector<JobId>> ended_tasks(const Selection& selection, bool only_failed) {
  const ArrayStatus& status = selection.status();
  IndexSet wanted = only_failed ? status.failed : status.tasks;
  if (IndexSet killed = status.killed; only_failed) {
    wanted.take_all(killed, status.tasks);
  }
  std::vector<JobId> ids;
  for (auto index = next_in_both(wanted, selection.indexes); index;
       index = next_in_both(wanted, selection.indexes, *index + 1)) {
    if (!status.waiting.contains(*index) && !status.live.contains(*index) &&
        !status.withdrawn.contains(*index)) {
      ids.push_back(task_id(selection.array->record.id, *index));
    }
    if (std::ssize(ids) > kMostTasksChanged) {
      return fail(
          "more than {} tasks of {} have run, which is too many at once; name a range of them, as in {}_1-{}",
          kMostTasksChanged, quote(selection.id.text), selection.array->record.id.text, kMostTasksChanged);
    }
  }
  return ids;
}

Status serve_tasks(Api& api, const Call& call, const Selection& selection, const RequeueRequest& request) {
  Cluster& cluster = api.cluster;
  const Accepted accepted{.id = selection.id, .state = JobState::kQueued};
  const std::string token = request.token + selection.id.text.substr(0, 64);
  if (!request.token.empty() && selection.array->runtime.revived_by == token) {
    call.reply(accepted);
    return {};
  }
  std::vector<JobId> tasks = TRY(ended_tasks(selection, request.only_failed));
  if (request.interrupts) {
    std::ranges::move(
        live_tasks_in(cluster, selection, [](const ClusterJob& task) { return task.is_placed(); }),
        std::back_inserter(tasks));
  }
  const IndexSet cancelled = intersection(selection.status().withdrawn, selection.indexes);
  if (tasks.empty() && cancelled.empty()) {
    return fail("no task of {} has {}, so there is nothing to run again", quote(selection.id.text),
                request.only_failed ? "failed" : "ended");
  }
  TRY(find_bank(cluster.accounting, selection.array->bank()));
  if (!cancelled.empty() && request.limits != Limits()) {
    return fail(
        "some tasks of {0} never started, and take their limits from the array; requeue them without limits, "
        "and use `bridle set`",
        printable(selection.id.text));
  }
  const ClusterJobPtr array = TRY(reopen_array(cluster, selection.array->record.id));
  ArrayStatus& status = *array->record.array;
  for (const int64_t index : cancelled.members()) {
    status.withdrawn.erase(index);
    array->runtime.array.blocked.erase(index);
    status.waiting.insert(index, status.tasks);
  }
  array->runtime.revived_by = token;
  note(cluster, array,
       event_by(call, EventKind::kRequeue,
                "requeued " + counted(std::ssize(tasks) + cancelled.size(), "task")));
  fan_out(api, call, tasks, request, [accepted] { return accepted; });
  // If all were refused, it ends again.
  cancel_waiting_tasks(cluster, array, IndexSet());
  return status.is_over() ? Status() : requeue_dependents(cluster, {array->record.id}, request.token);
}

Status serve_tasks(Api& api, const Call& call, const Selection& selection, const RestoreRequest& request) {
  std::vector<JobId> tasks = TRY(ended_tasks(selection, true));
  std::erase_if(tasks, [&](const JobId& id) {
    return !api.cluster.store.record(id).value_or(std::nullopt).value_or(JobRecord()).image;
  });
  std::ranges::move(
      live_tasks_in(api.cluster, selection, [](const ClusterJob& task) { return task.record.is_at_rest(); }),
      std::back_inserter(tasks));
  if (tasks.empty()) {
    return fail("no task of {} has stopped with a checkpoint", quote(selection.id.text));
  }
  fan_out(api, call, tasks, request,
          [id = selection.id] { return Accepted{.id = id, .state = JobState::kQueued}; });
  return {};
}

// What only a job's nodes can do goes to each task that runs.
template <typename Other>
Status serve_tasks(Api& api, const Call& call, const Selection& selection, const Other& request) {
  const std::vector<JobId> tasks = live_tasks_in(api.cluster, selection, [](const ClusterJob& task) {
    return task.is_placed() && task.runtime.desired.phase != DesiredPhase::kEnd &&
           task.record.state != JobState::kQueued;
  });
  if (tasks.empty()) {
    return fail("no task of {0} is running; `bridle why {0}` says more", printable(selection.id.text));
  }
  if (rule_for(request).route != Route::kJobsNodes || std::is_same_v<Other, StatusRequest>) {
    return fail("that is for one task, such as {}", tasks.front().text);
  }
  fan_out(api, call, tasks, request, [] { return Done{}; });
  return {};
}

}  // namespace

Result<bool> serve_on_tasks(Api& api, const Call& call, const Request& request) {
  const JobId* id = job_named_in(request);
  // As "%3a" writes an index.
  if (const auto padded = id != nullptr && !index_of(*id) && array_of(*id) != *id
                              ? to_number<uint32_t>(id->text.substr(id->text.find('_') + 1))
                              : std::nullopt;
      padded && *padded <= kHighestIndex) {
    Request plain = request;
    *job_named_in(plain) = task_id(array_of(*id), *padded);
    serve_any(api, call, plain);
    return true;
  }
  const auto selection = id != nullptr ? TRY(select(api.cluster, call, *id)) : std::nullopt;
  if (selection) {
    TRY(std::visit([&](const auto& kind) { return serve_tasks(api, call, *selection, kind); }, request));
  }
  return selection.has_value();
}

Status check_exists(Cluster& cluster, const Call& call, const JobId& id) {
  const auto selection = TRY(select(cluster, call, id));
  if (selection && !selection->is_whole() && !index_of(id)) {
    return fail("{} is a range; name its tasks one by one", quote(id.text));
  }
  return selection ? Status() : find_job(cluster, call, id).map([](const ClusterJobPtr& /*job*/) {});
}

}  // namespace bridle::controller
