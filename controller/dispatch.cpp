// Puts the cluster to the scheduler, and carries out what it decides.

#include <algorithm>

#include "common/base/unit_text.h"
#include "controller/cluster.h"
#include "enforce/policy/verdict.h"

namespace bridle::controller {
namespace {

void keep_waiting(Cluster& cluster, const ClusterJobPtr& job, const std::string& reason) {
  // Each job that leaves the queue would otherwise add an event to all those behind it.
  const bool is_first = std::exchange(job->waiting_for, reason).empty();
  if (is_first && !job->is_placed()) {
    note(cluster, job, {.action = "queue", .rule = "cluster", .message = reason});
  }
}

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

bool is_eligible(Cluster& cluster, const ClusterJobPtr& job) {
  for (auto& after = job->course.after; !after.empty(); after.pop_back()) {
    const Dependency& next = after.back();
    const std::string option = fmt::format("--after {}:{}", word_for(next.kind), next.job.text);
    const auto met = is_met(cluster, next);
    if (met == false) {
      end_job(cluster, job, EndReason::kCancelled,
              {.action = "end",
               .rule = "after",
               .message = fmt::format("job {} has ended, and not as {} needs", next.job.text, option)});
    } else if (!met) {
      keep_waiting(cluster, job, fmt::format("it waits for job {} ({})", next.job.text, option));
    }
    if (met != true) {
      return false;
    }
  }
  if (job->course.begin > time_now()) {
    keep_waiting(cluster, job,
                 fmt::format("it may not begin before {} (--begin)", format_local_time(*job->course.begin)));
    return false;
  }
  return true;
}

struct Claims {
  std::vector<ClusterJobPtr> jobs;
  std::vector<Claim> facts;  // in the same order
};

Claims claims_of(Cluster& cluster) {
  Claims claims;
  for (const auto& [id, job] : cluster.jobs) {
    if (job->is_placed() || (job->is_waiting() && is_eligible(cluster, job))) {
      claims.jobs.push_back(job);
      claims.facts.push_back(claim_of(*job));
    }
  }
  return claims;
}

void preempt(Cluster& cluster, const ClusterJobPtr& job, const Decision& decision) {
  const OnPreempt fate = job->record.sharing.fate(StopCause::kPreemption);
  Event event{.action = fate == OnPreempt::kKill      ? "end"
                        : fate == OnPreempt::kSuspend ? "suspend"
                                                      : "preempt",
              .rule = "preemption",
              .message = decision.reason,
              .evidence = decision.evidence};
  if (fate == OnPreempt::kKill || fate == OnPreempt::kRequeue) {
    end_job(cluster, job, EndReason::kPreempted, std::move(event));
    return;
  }
  note(cluster, job, std::move(event));
  job->course.requeue = fate == OnPreempt::kCheckpoint;
  change_terms(cluster, job, job->course.requeue ? Want::kVacate : Want::kSuspend, decision.reason);
}

void move_job(Cluster& cluster, const ClusterJobPtr& job, const std::string& to, const std::string& reason) {
  note(cluster, job,
       {.action = "migrate",
        .rule = "migration",
        .message = reason,
        .evidence = {fact("from", job->record.nodes.front()), fact("to", to)}});
  job->course.requeue = true;
  job->course.bound_for = to;
  // So that one that cannot be saved is left in peace for a while.
  job->course.placed_at = time_now();
  change_terms(cluster, job, Want::kVacate, reason);
}

void carry_out(Cluster& cluster, const ClusterJobPtr& job, const Decision& decision) {
  switch (decision.kind) {
    case Decision::Kind::kStart:
      return place(cluster, job, decision.nodes);
    case Decision::Kind::kResume:
      note(cluster, job, {.action = "resume", .rule = "preemption", .message = "there is room for it again"});
      return change_terms(cluster, job, Want::kRun, "there is room for it again");
    case Decision::Kind::kPreempt:
      return preempt(cluster, job, decision);
    case Decision::Kind::kMove:
      return move_job(cluster, job, decision.nodes.front(), decision.reason);
    case Decision::Kind::kWait:
      return keep_waiting(cluster, job, decision.reason);
  }
}

void publish_timetable(Cluster& cluster, std::span<const Host> hosts, Claims claims) {
  for (size_t index = 0; index < claims.jobs.size(); ++index) {
    claims.facts[index] = claim_of(*claims.jobs[index]);
  }
  const Timetable timetable = draw_timetable(hosts, claims.facts);
  for (const auto& [id, own] : timetable.turns) {
    const ClusterJobPtr& job = cluster.jobs.at(id);
    Terms& terms = job->course.terms;
    const Turns turns{own, timetable.parties, cluster.settings.placement.gang.slice};
    job->record.parties = own;
    job->record.party_count = timetable.parties;
    if (std::exchange(terms.turns, turns) != turns) {
      change_terms(cluster, job, terms.want, terms.reason);
    }
  }
}

}  // namespace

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
                       offer.draining});
    }
  }
  return hosts;
}

Claim claim_of(const ClusterJob& job) {
  const JobRecord& record = job.record;
  const Course& course = job.course;
  const Limits& limits = record.limits;
  const Want want = course.terms.want;
  const Cpus rate = limits.cpus == Cpus::max() ? Cpus::whole(1) : limits.cpus.value_or(Cpus::whole(1));
  const bool is_shared = record.sharing.saving.directory.has_value();
  return {
      .id = record.id,
      .owner = {course.owner.uid, course.owner.user, course.owner.groups},
      .nodes = course.nodes,
      .demand = {limits.slots.value_or(rate),
                 limits.memory == Bytes::max() ? Bytes{0} : limits.memory.value_or(Bytes{0}),
                 limits.gpus.value_or(0)},
      .features = course.features,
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
      .cpu_features = job.is_placed() || record.image ? course.cpu_features : std::vector<std::string>()};
}

void make_plan(Cluster& cluster) {
  Claims claims = claims_of(cluster);
  const bool has_gangs = std::ranges::any_of(claims.facts, &Claim::gang);
  if (claims.jobs.empty()) {
    return;
  }
  const std::vector<Host> hosts = hosts_of(cluster);
  for (const Decision& decision : schedule(cluster.settings.placement, hosts, claims.facts, time_now())) {
    carry_out(cluster, claims.jobs.at(decision.claim), decision);
  }
  if (has_gangs) {
    publish_timetable(cluster, hosts, std::move(claims));
  }
}

Status begin_migration(Cluster& cluster, const ClusterJobPtr& job, const std::optional<std::string>& to,
                       const std::string& reason) {
  const Claims claims = claims_of(cluster);
  const size_t index = std::ranges::find(claims.jobs, job) - claims.jobs.begin();
  move_job(cluster, job,
           TRY(choose_destination(cluster.settings.placement, hosts_of(cluster), claims.facts, index, to)),
           reason);
  return {};
}

}  // namespace bridle::controller
