#include "controller/rounds/eligibility.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/text/unit_text.h"
#include "controller/rounds/arrays.h"
#include "controller/rounds/attempts.h"
#include "controller/rounds/intake.h"
#include "controller/rounds/reports.h"
#include "controller/rounds/resync.h"
#include "controller/rounds/rounds.h"
#include "controller/schedule/job_request.h"

namespace bridle::controller {
namespace {

// A node's own jobs may take more than it has.
Resources at_least_none(const Resources& left) {
  return {std::max(left.slots, Cpus{0}), std::max(left.memory, Bytes{0}), std::max<int64_t>(left.gpus, 0)};
}

// For a task that has no row.
std::optional<bool> is_met_by_array(Cluster& cluster, const Dependency& dependency, int64_t index) {
  const ClusterJobPtr live = live_array_of(cluster, dependency.job);
  const JobRecord stored =
      live ? JobRecord()
           : cluster.store.record(array_of(dependency.job)).value_or(std::nullopt).value_or(JobRecord());
  const auto& array = (live ? live->record : stored).array;
  if (array && array->waiting.contains(index)) {
    return std::nullopt;
  }
  const bool has_run = array && !array->withdrawn.contains(index);
  const bool has_succeeded = has_run && !array->failed.contains(index) && !array->killed.contains(index);
  return dependency.kind == After::kAny ||
         (dependency.kind == After::kStart ? has_run : has_succeeded == (dependency.kind == After::kOk));
}

// Nothing while that is still open.
std::optional<bool> is_met(Cluster& cluster, const Dependency& dependency) {
  if (const auto live = cluster.jobs.find(dependency.job); live != cluster.jobs.end()) {
    return dependency.kind == After::kStart && live->second->record.started_at ? std::optional(true)
                                                                               : std::nullopt;
  }
  const auto record = cluster.store.record(dependency.job);
  if (!record) {
    return std::nullopt;
  }
  if (const auto index = index_of(dependency.job); index && !*record) {
    return is_met_by_array(cluster, dependency, *index);
  }
  // Only a job that is requeued can find it purged.
  if (!*record || dependency.kind == After::kAny) {
    return dependency.kind == After::kAny;
  }
  return dependency.kind == After::kStart ? (*record)->started_at.has_value()
                                          : (*record)->has_succeeded() == (dependency.kind == After::kOk);
}

std::string option_for(const Dependency& dependency) {
  return fmt::format("--after {}:{}", word_for(dependency.kind), dependency.job.text);
}

void cancel_for(Cluster& cluster, const ClusterJobPtr& job, const Dependency& unmet) {
  job->blocker = unmet.job;
  end_job(
      cluster, job, EndReason::kCancelled,
      {.action = EventKind::kEnd,
       .rule = Rule::kAfter,
       .message = fmt::format("job {} has ended, and not as {} needs", unmet.job.text, option_for(unmet))});
}

std::optional<std::string> queue_trouble(const Cluster& cluster, const ClusterJob& job) {
  const auto& queue = job.record.queueing->queue;
  if (queue && cluster.settings.placement.find_queue(*queue) == nullptr) {
    return fmt::format("there is no queue {} any more; `bridle set --queue` gives it another", *queue);
  }
  const auto state = queue ? cluster.queue_states.find(*queue) : cluster.queue_states.end();
  return state != cluster.queue_states.end() && state->second.stopped
             ? std::optional(fmt::format("an operator has stopped queue {}", *queue))
             : std::nullopt;
}

bool is_eligible(Cluster& cluster, const ClusterJobPtr& job, Time now) {
  if (is_in_doubt(cluster, *job) || job->declines.retry_at > instant_now()) {
    return false;
  }
  for (auto& after = job->runtime.after; !after.empty(); after.pop_back()) {
    const Dependency& next = after.back();
    const auto met = is_met(cluster, next);
    if (met == false) {
      cancel_for(cluster, job, next);
      return false;
    }
    if (!met) {
      break;
    }
  }
  const bool may_start = job->runtime.after.empty() && job->runtime.begin <= now &&
                         !job->runtime.array.lacks_work && !queue_trouble(cluster, *job);
  if (!may_start && job->waiting_for.empty()) {
    keep_waiting(cluster, job, why_not_eligible(cluster, *job));
  }
  return may_start;
}

// Gathers the requests of one plan.
class Gatherer {
 public:
  explicit Gatherer(Cluster& cluster)
      : cluster_(cluster), requests_{.hosts = hosts_of(cluster), .now = time_now()} {
    requests_.facts.reserve(cluster.jobs.size());
  }

  JobRequests gather() && {
    for (const auto& [id, job] : cluster_.jobs) {
      if (job->is_placed()) {
        add(job);
      } else if (job->record.array) {
        consider_array(job);
      } else if (job->is_waiting() && !live_array_of(cluster_, id) &&
                 is_eligible(cluster_, job, requests_.now)) {
        offer(job);
      }
    }
    for (const ClusterJobPtr& job : others_wait_ ? std::vector<ClusterJobPtr>() : yielding_) {
      add(job);
    }
    return std::move(requests_);
  }

 private:
  void add(const ClusterJobPtr& job) {
    requests_.jobs.push_back(job);
    requests_.facts.emplace_back(request_of(*job, requests_.now)).cost =
        job->is_placed() ? attempt_cost(cluster_.accounting, *job) : 0;
  }

  void offer(const ClusterJobPtr& job) {
    const bool yields = job->declines.yields_until > instant_now();
    yields ? yielding_.push_back(job) : add(job);
    others_wait_ |= !yields;
  }

  // Its tasks that are jobs already come first.
  void consider_array(const ClusterJobPtr& array) {
    const std::vector<ClusterJobPtr> tasks = live_tasks(cluster_, array->record.id);
    const int64_t limit = array->record.array->limit.value_or(kUnlimitedCount);
    int64_t room = limit - std::ranges::count_if(tasks, &ClusterJob::is_placed);
    const auto over_limit = [&](const ClusterJobPtr& job) {
      job->planned_reason = WaitReason::kArrayLimit;
      keep_waiting(cluster_, job,
                   {fmt::format("the array may run {} at once (%{})", counted(limit, "task"), limit)});
    };
    for (const ClusterJobPtr& task : tasks) {
      if (task->is_waiting() && is_eligible(cluster_, task, requests_.now)) {
        room-- > 0 ? offer(task) : over_limit(task);
      }
    }
    if (array->is_waiting() && is_eligible(cluster_, array, requests_.now)) {
      offer_tasks(array, room);
      if (room <= 0) {
        over_limit(array);
      }
    }
  }

  // Only a few more than will start, so that a plan costs the same for any size of array.
  void offer_tasks(const ClusterJobPtr& array, int64_t room) {
    constexpr int64_t kLeastOffered = 4;
    const std::vector<int64_t> ready =
        ready_tasks(cluster_, array, std::min(room, std::max(array->tasks_to_offer, kLeastOffered)));
    const Status allowed = ready.empty() ? Status() : check_quotas(cluster_, array->record, {});
    array->tasks_to_offer = 0;
    if (const auto& others = array->runtime.array.each_of; !allowed || (ready.empty() && !others.empty())) {
      array->planned_reason = allowed ? WaitReason::kDependency : WaitReason::kLimit;
      keep_waiting(cluster_, array,
                   {allowed ? fmt::format("each task waits for the same one of job {0} (--after each:{0})",
                                          others.front().text)
                            : allowed.error().message});
      return;
    }
    for (const int64_t index : ready) {
      offer(array);
      requests_.facts.back().id = task_id(array->record.id, index);
    }
  }

  Cluster& cluster_;
  JobRequests requests_;
  std::vector<ClusterJobPtr> yielding_;
  bool others_wait_ = false;
};

}  // namespace

std::vector<std::string> why_not_eligible(Cluster& cluster, const ClusterJob& job) {
  constexpr size_t kMostListed = 20;
  std::vector<std::string> reasons;
  const auto& failed_on = job.runtime.failed_on;
  const std::string own_hold = failed_on.size() < kMostFailedStarts
                                   ? "its owner holds it"
                                   : fmt::format("it could not be started on {}", fmt::join(failed_on, ", "));
  for (const Authority holder : job.record.queueing->held_by) {
    reasons.push_back(holder == Authority::kOwner ? own_hold
                      : holder == Authority::kCoordinator
                          ? "a coordinator holds it, and only a coordinator or an operator may release it"
                          : "an operator holds it, and only an operator may release it");
  }
  for (const Dependency& dependency : job.runtime.after) {
    if (reasons.size() < kMostListed && is_met(cluster, dependency) != true) {
      reasons.push_back(fmt::format("it waits for job {} ({})", dependency.job.text, option_for(dependency)));
    }
  }
  if (auto trouble = queue_trouble(cluster, job)) {
    reasons.push_back(*std::move(trouble));
  }
  if (job.runtime.array.lacks_work) {
    reasons.emplace_back(
        "its script was lost with the controller's store; submit the tasks that are left again");
  }
  if (is_in_doubt(cluster, job)) {
    reasons.push_back(doubt_text(cluster));
  }
  if (job.runtime.begin > time_now()) {
    reasons.push_back(
        fmt::format("it may not begin before {} (--begin)", format_local_time(*job.runtime.begin)));
  }
  return reasons;
}

std::optional<WaitReason> wait_reason_of(const Cluster& cluster, const ClusterJob& job) {
  if (const auto& holders = job.record.queueing->held_by; !holders.empty()) {
    return holders.back() == Authority::kOwner ? WaitReason::kOwnersHold : WaitReason::kOthersHold;
  }
  return !job.is_waiting()                ? std::nullopt
         : !job.runtime.after.empty()     ? WaitReason::kDependency
         : queue_trouble(cluster, job)    ? WaitReason::kQueue
         : job.runtime.begin > time_now() ? WaitReason::kBegin
                                          : job.planned_reason;
}

void keep_waiting(Cluster& cluster, const ClusterJobPtr& job, std::vector<std::string> reasons) {
  // Each job that leaves the queue would otherwise add an event to all those behind it.
  if (job->waiting_for.empty() && !reasons.empty() && !job->is_placed()) {
    note(cluster, job, {.action = EventKind::kQueue, .rule = Rule::kCluster, .message = reasons.front()});
  }
  job->waiting_for = std::move(reasons);
}

Status check_dependencies(Cluster& cluster, const ClusterJob& job) {
  for (const Dependency& dependency : job.runtime.after) {
    if (is_met(cluster, dependency) == false) {
      return fail("job {} would be cancelled again, for its {}; requeue job {} first", job.record.id.text,
                  option_for(dependency), dependency.job.text);
    }
  }
  return {};
}

void settle_dependencies(Cluster& cluster, const ClusterJobPtr& job) {
  auto& after = job->runtime.after;
  if (std::erase_if(after, [&](const Dependency& each) { return is_met(cluster, each) == true; }) > 0) {
    cluster.round.changed.insert(job);
  }
  if (job->record.array) {
    ready_tasks(cluster, job, 0);
  }
  const auto unmet =
      std::ranges::find_if(after, [&](const Dependency& each) { return is_met(cluster, each) == false; });
  if (unmet != after.end() && job->record.state != JobState::kEnded && !is_in_doubt(cluster, *job)) {
    cancel_for(cluster, job, *unmet);
  }
}

void settle_dependencies(Cluster& cluster) {
  for (const auto& [id, job] : cluster.jobs) {
    settle_dependencies(cluster, job);
  }
  cluster.dependencies_settled_at = time_now();
}

JobRequests requests_of(Cluster& cluster) { return Gatherer(cluster).gather(); }

std::vector<Host> hosts_of(const Cluster& cluster) {
  std::vector<Host> hosts;
  for (const auto& [name, member] : cluster.members) {
    if (const Offer& offer = member.offer; offer.runs_jobs) {
      Resources left{offer.cpus - offer.local_cpus, offer.memory - offer.local_memory,
                     offer.gpus - offer.local_gpus};
      const Resources spare = at_least_none(left);
      hosts.push_back({name,
                       spare,
                       {offer.cpus, offer.memory, offer.gpus},
                       offer.features,
                       offer.cpu_features,
                       member.takes_jobs(),
                       offer.draining,
                       offer.kept_bank,
                       offer.cores,
                       offer.devices});
      hosts.back().pinned = offer.local_cores;
      hosts.back().totals = offer.totals;
      hosts.back().local_users = offer.local_users;
      for (const LocalLoad& load : offer.preemptible) {
        const Resources before = at_least_none(left);
        left = {left.slots + load.cpus, left.memory + load.memory, left.gpus + load.gpus};
        const Resources after = at_least_none(left);
        hosts.back().preemptible.emplace_back(
            load.job_class,
            Resources{after.slots - before.slots, after.memory - before.memory, after.gpus - before.gpus});
      }
      if (const auto trouble = trouble_of(member)) {
        hosts.back().trouble =
            fmt::format("{} ({})", member.is_up && !member.faults.empty() ? "unhealthy" : "down", *trouble);
      } else if (member.is_up && offer.has_owner) {
        hosts.back().trouble = "in use by its owner";
      }
    }
  }
  return hosts;
}

}  // namespace bridle::controller
