// The cluster's jobs and nodes, as the scheduler sees them.

#include <algorithm>

#include "common/base/unit_text.h"
#include "controller/cluster.h"

namespace bridle::controller {
namespace {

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
      {.action = "end",
       .rule = "after",
       .message = fmt::format("job {} has ended, and not as {} needs", unmet.job.text, option_for(unmet))});
}

bool is_eligible(Cluster& cluster, const ClusterJobPtr& job, Time now) {
  if (is_in_doubt(cluster, *job) || job->declines.retry_at > instant_now()) {
    return false;
  }
  for (auto& after = job->course.after; !after.empty(); after.pop_back()) {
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
  const bool may_start = job->course.after.empty() && job->course.begin <= now;
  if (!may_start && job->waiting_for.empty()) {
    keep_waiting(cluster, job, why_not_eligible(cluster, *job));
  }
  return may_start;
}

void add_time_left(const ClusterJob& job, Time now, Claim& claim) {
  constexpr Duration kOverdue = std::chrono::seconds(1);
  const Course& course = job.course;
  const JobRecord& record = job.record;
  // Its node may have added limits of its own.
  const Limits& limits = job.is_placed() && course.parts.front().has_begun()
                             ? course.parts.front().record->limits
                             : record.limits;
  const auto known = [](const std::optional<Duration>& figure) { return figure.value_or(Duration(0)); };
  claim.ran_for = job.is_placed() ? now - course.attempt_began : Duration(0);
  claim.grace = limits.grace.value_or(kDefaultGrace);
  // The running time of a gang, or of a job that its node has suspended, says little about when it ends.
  const bool is_paused = course.terms.want == Want::kRun && job.is_set_aside();
  if (limits.wall_time && limits.wall_time != Duration::max() && !claim.gang && !is_paused) {
    const bool goes_on = job.is_placed() ? course.terms.generation > 0 : record.image.has_value();
    claim.duration = *limits.wall_time -
                     (goes_on ? known(course.charged.wall) - record.uncharged.wall : Duration(0)) -
                     claim.ran_for + known(record.usage.suspended) - known(course.charged.suspended);
  }
  if (limits.stop_at && limits.stop_at != Time::max()) {
    claim.duration = std::min(claim.duration, *limits.stop_at - now);
  }
  if (claim.duration < Duration(0)) {
    claim.grace = std::max(claim.grace + std::exchange(claim.duration, Duration(0)), kOverdue);
  }
}

}  // namespace

std::vector<std::string> why_not_eligible(Cluster& cluster, const ClusterJob& job) {
  constexpr size_t kMostListed = 20;
  std::vector<std::string> reasons;
  const auto& failed_on = job.course.failed_on;
  const std::string own_hold = failed_on.size() < kMostFailedStarts
                                   ? "its owner holds it"
                                   : fmt::format("it could not be started on {}", fmt::join(failed_on, ", "));
  for (const Authority holder : job.record.queueing->held_by) {
    reasons.push_back(holder == Authority::kOwner ? own_hold
                      : holder == Authority::kCoordinator
                          ? "a coordinator holds it, and only a coordinator or an operator may release it"
                          : "an operator holds it, and only an operator may release it");
  }
  for (const Dependency& dependency : job.course.after) {
    if (reasons.size() < kMostListed && is_met(cluster, dependency) != true) {
      reasons.push_back(fmt::format("it waits for job {} ({})", dependency.job.text, option_for(dependency)));
    }
  }
  if (is_in_doubt(cluster, job)) {
    reasons.push_back(doubt_text(cluster));
  }
  if (job.course.begin > time_now()) {
    reasons.push_back(
        fmt::format("it may not begin before {} (--begin)", format_local_time(*job.course.begin)));
  }
  return reasons;
}

void keep_waiting(Cluster& cluster, const ClusterJobPtr& job, std::vector<std::string> reasons) {
  // Each job that leaves the queue would otherwise add an event to all those behind it.
  if (job->waiting_for.empty() && !reasons.empty() && !job->is_placed()) {
    note(cluster, job, {.action = "queue", .rule = "cluster", .message = reasons.front()});
  }
  job->waiting_for = std::move(reasons);
}

Status check_dependencies(Cluster& cluster, const ClusterJob& job) {
  for (const Dependency& dependency : job.course.after) {
    if (is_met(cluster, dependency) == false) {
      return fail("job {} would be cancelled again, for its {}; requeue job {} first", job.record.id.text,
                  option_for(dependency), dependency.job.text);
    }
  }
  return {};
}

void settle_dependencies(Cluster& cluster, const ClusterJobPtr& job) {
  auto& after = job->course.after;
  if (std::erase_if(after, [&](const Dependency& each) { return is_met(cluster, each) == true; }) > 0) {
    cluster.changed.insert(job);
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

Claims claims_of(Cluster& cluster) {
  Claims claims{.hosts = hosts_of(cluster), .now = time_now()};
  claims.facts.reserve(cluster.jobs.size());
  const auto add = [&](const ClusterJobPtr& job) {
    claims.jobs.push_back(job);
    claims.facts.emplace_back(claim_of(*job, claims.now)).cost =
        job->is_placed() ? attempt_cost(cluster, *job) : 0;
  };
  std::vector<ClusterJobPtr> yielding;
  bool others_wait = false;
  const Instant now = instant_now();
  for (const auto& [id, job] : cluster.jobs) {
    if (job->is_placed()) {
      add(job);
    } else if (job->is_waiting() && is_eligible(cluster, job, claims.now)) {
      const bool yields = job->declines.yields_until > now;
      yields ? yielding.push_back(job) : add(job);
      others_wait |= !yields;
    }
  }
  if (!others_wait) {
    std::ranges::for_each(yielding, add);
  }
  return claims;
}

std::vector<Host> hosts_of(const Cluster& cluster) {
  std::vector<Host> hosts;
  for (const auto& [name, member] : cluster.members) {
    if (const Offer& offer = member.offer; offer.runs_jobs) {
      const Resources spare{std::max(offer.cpus - offer.local_cpus, Cpus{0}),
                            std::max(offer.memory - offer.local_memory, Bytes{0}),
                            std::max<int64_t>(offer.gpus - offer.local_gpus, 0)};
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
      if (const auto trouble = trouble_of(member)) {
        hosts.back().trouble =
            fmt::format("{} ({})", member.is_up && !member.faults.empty() ? "unhealthy" : "down", *trouble);
      }
    }
  }
  return hosts;
}

Claim claim_of(const ClusterJob& job, Time now) {
  const JobRecord& record = job.record;
  const Course& course = job.course;
  const Limits& limits = record.limits;
  const Want want = course.terms.want;
  const bool is_shared = record.sharing.saving.directory.has_value();
  Claim claim{
      .id = record.id,
      .owner = {course.owner.uid, course.owner.user, course.owner.groups},
      .nodes = course.nodes,
      .demand = {slots_of(limits),
                 limits.memory == Bytes::max() ? Bytes{0} : limits.memory.value_or(Bytes{0}),
                 limits.gpus.value_or(0)},
      .features = course.features,
      .cores = limits.cores,
      .devices = limits.devices,
      .interactive = course.interactive,
      .rank = record.sharing.rank(),
      .fate = record.sharing.fate(StopCause::kPreemption),
      .gang = record.sharing.is_gang(),
      .standing = !job.is_placed()                              ? Standing::kQueued
                  : want == Want::kSuspend                      ? Standing::kPreempted
                  : want == Want::kVacate || want == Want::kEnd ? Standing::kLeaving
                                                                : Standing::kRunning,
      .placed = job.is_placed() ? record.nodes : std::vector<std::string>(),
      .placed_at = course.placed_at,
      .movable = course.nodes == 1 && is_shared && (record.state == JobState::kRunning || !job.is_placed()),
      .bound_for = record.image && !is_shared && !job.is_placed() ? course.saved_on : course.bound_for,
      .cpu_features = job.is_placed() || record.image ? course.cpu_features : std::vector<std::string>(),
      .memory_used = record.usage.memory.value_or(Bytes()),
      .was_displaced = record.image || want == Want::kSuspend,
      .preempt_at = job.is_placed() ? course.terms.preempt_at : std::nullopt,
      .bank = job.bank(),
      .choice = record.queueing->choice.value_or(kUsualChoice),
      .forced_priority = record.queueing->forced_priority,
      .exempt = record.queueing->exempt,
      .aging_since = course.aging_since};
  add_time_left(job, now, claim);
  return claim;
}

}  // namespace bridle::controller
