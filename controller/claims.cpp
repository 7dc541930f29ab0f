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
  const JobRecord record = cluster.store.record(dependency.job).value_or(std::nullopt).value_or(JobRecord());
  const bool succeeded = record.reason == EndReason::kExited && record.exit_code == 0;
  return dependency.kind == After::kStart
             ? record.started_at.has_value()
             : dependency.kind == After::kAny || succeeded == (dependency.kind == After::kOk);
}

std::string option_for(const Dependency& dependency) {
  return fmt::format("--after {}:{}", word_for(dependency.kind), dependency.job.text);
}

bool is_eligible(Cluster& cluster, const ClusterJobPtr& job, Time now) {
  for (auto& after = job->course.after; !after.empty(); after.pop_back()) {
    const Dependency& next = after.back();
    const auto met = is_met(cluster, next);
    if (met == false) {
      end_job(
          cluster, job, EndReason::kCancelled,
          {.action = "end",
           .rule = "after",
           .message = fmt::format("job {} has ended, and not as {} needs", next.job.text, option_for(next))});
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
  for (const Authority holder : job.record.queueing->held_by) {
    reasons.push_back(holder == Authority::kOwner ? "its owner holds it"
                      : holder == Authority::kCoordinator
                          ? "a coordinator holds it, and only a coordinator or an operator may release it"
                          : "an operator holds it, and only an operator may release it");
  }
  for (const Dependency& dependency : job.course.after) {
    if (reasons.size() < kMostListed && is_met(cluster, dependency) != true) {
      reasons.push_back(fmt::format("it waits for job {} ({})", dependency.job.text, option_for(dependency)));
    }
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

Claims claims_of(Cluster& cluster) {
  Claims claims{.hosts = hosts_of(cluster), .now = time_now()};
  claims.facts.reserve(cluster.jobs.size());
  for (const auto& [id, job] : cluster.jobs) {
    if (job->is_placed() || (job->is_waiting() && is_eligible(cluster, job, claims.now))) {
      claims.jobs.push_back(job);
      claims.facts.emplace_back(claim_of(*job, claims.now)).cost =
          job->is_placed() ? attempt_cost(cluster, *job) : 0;
    }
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
                       member.is_up,
                       offer.draining,
                       offer.kept_bank,
                       offer.cores,
                       offer.devices});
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
