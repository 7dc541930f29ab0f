#include "controller/rounds/eligibility.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "common/text/unit_text.h"
#include "controller/rounds/dependencies.h"
#include "controller/rounds/resync.h"
#include "controller/rounds/rounds.h"

namespace bridle::controller {
namespace {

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

}  // namespace

bool check_is_eligible(Cluster& cluster, const ClusterJobPtr& job) {
  const Time now = time_now();
  if (const Duration pause = job->declines.retry_at - instant_now(); pause > Duration(0)) {
    cluster.queue.sleepers.emplace(now + pause, job->record.id);
    return false;
  }
  if (is_in_doubt(cluster, *job)) {
    return false;
  }
  const bool has_begun = job->runtime.begin <= now;
  if (!has_begun) {
    cluster.queue.sleepers.emplace(*job->runtime.begin, job->record.id);
  }
  const bool may_start = follow_dependencies(cluster, job) && has_begun && !job->runtime.array.lacks_work &&
                         !queue_trouble(cluster, *job);
  if (!may_start && job->waiting_for.empty() && job->is_waiting()) {
    keep_waiting(cluster, job, why_not_eligible(cluster, *job));
  }
  return may_start;
}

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
  return !job.is_waiting()                          ? std::nullopt
         : !job.runtime.after.empty()               ? WaitReason::kDependency
         : queue_trouble(cluster, job)              ? WaitReason::kQueue
         : job.runtime.begin > time_now()           ? WaitReason::kBegin
         : job.line != nullptr && !job.is_explained ? job.line->reason
                                                    : job.planned_reason;
}

const std::vector<std::string>& reasons_for_waiting(const ClusterJob& job) {
  return job.line != nullptr && !job.is_explained ? job.line->waiting_for : job.waiting_for;
}

void keep_waiting(Cluster& cluster, const ClusterJobPtr& job, std::vector<std::string> reasons) {
  // Each job that leaves the queue would otherwise add an event to all those behind it.
  if (job->waiting_for.empty() && !reasons.empty() && !job->is_placed()) {
    note(cluster, job, {.action = EventKind::kQueue, .rule = Rule::kCluster, .message = reasons.front()});
  }
  job->waiting_for = std::move(reasons);
  job->is_explained = true;
}

}  // namespace bridle::controller
