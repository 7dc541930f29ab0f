#include "controller/rounds/eligibility.h"

#include <algorithm>

#include "common/text/unit_text.h"
#include "controller/rounds/attempts.h"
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
  const bool may_start = job->runtime.after.empty() && job->runtime.begin <= now;
  if (!may_start && job->waiting_for.empty()) {
    keep_waiting(cluster, job, why_not_eligible(cluster, *job));
  }
  return may_start;
}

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
  if (is_in_doubt(cluster, job)) {
    reasons.push_back(doubt_text(cluster));
  }
  if (job.runtime.begin > time_now()) {
    reasons.push_back(
        fmt::format("it may not begin before {} (--begin)", format_local_time(*job.runtime.begin)));
  }
  return reasons;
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

JobRequests requests_of(Cluster& cluster) {
  JobRequests requests{.hosts = hosts_of(cluster), .now = time_now()};
  requests.facts.reserve(cluster.jobs.size());
  const auto add = [&](const ClusterJobPtr& job) {
    requests.jobs.push_back(job);
    requests.facts.emplace_back(request_of(*job, requests.now)).cost =
        job->is_placed() ? attempt_cost(cluster.accounting, *job) : 0;
  };
  std::vector<ClusterJobPtr> yielding;
  bool others_wait = false;
  const Instant now = instant_now();
  for (const auto& [id, job] : cluster.jobs) {
    if (job->is_placed()) {
      add(job);
    } else if (job->is_waiting() && is_eligible(cluster, job, requests.now)) {
      const bool yields = job->declines.yields_until > now;
      yields ? yielding.push_back(job) : add(job);
      others_wait |= !yields;
    }
  }
  if (!others_wait) {
    std::ranges::for_each(yielding, add);
  }
  return requests;
}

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
      }
    }
  }
  return hosts;
}

}  // namespace bridle::controller
