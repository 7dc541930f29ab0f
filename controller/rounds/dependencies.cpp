#include "controller/rounds/dependencies.h"

#include <algorithm>

#include "controller/rounds/arrays.h"
#include "controller/rounds/attempts.h"
#include "controller/rounds/resync.h"

namespace bridle::controller {
namespace {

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

void cancel_for(Cluster& cluster, const ClusterJobPtr& job, const Dependency& unmet) {
  job->blocker = unmet.job;
  end_job(
      cluster, job, EndReason::kCancelled,
      {.action = EventKind::kEnd,
       .rule = Rule::kAfter,
       .message = fmt::format("job {} has ended, and not as {} needs", unmet.job.text, option_for(unmet))});
}

}  // namespace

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

bool follow_dependencies(Cluster& cluster, const ClusterJobPtr& job) {
  for (auto& after = job->runtime.after; !after.empty(); after.pop_back()) {
    const Dependency next = after.back();
    const auto met = is_met(cluster, next);
    if (met == false) {
      cancel_for(cluster, job, next);
    } else if (!met) {
      // A task that is no job yet changes with its array.
      const JobId& other = cluster.jobs.contains(next.job) ? next.job : array_of(next.job);
      cluster.queue.dependents[other].insert(job->record.id);
    }
    if (met != true) {
      return false;
    }
  }
  return true;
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

}  // namespace bridle::controller
