// Puts the cluster to the scheduler, and carries out what it decides.

#include <algorithm>

#include "common/base/unit_text.h"
#include "controller/cluster.h"
#include "enforce/policy/verdict.h"

namespace bridle::controller {
namespace {

Duration grace_to_be_gone_by(const Cluster& cluster, Time time) {
  return std::max(time - cluster.settings.placement.reservations.lead / 4 - time_now(), Duration(0));
}

void hurry(Cluster& cluster, const ClusterJobPtr& job, Time time) {
  Terms& terms = job->course.terms;
  if (terms.want == Want::kEnd) {
    terms.grace = std::min(terms.grace.value_or(Duration::max()), grace_to_be_gone_by(cluster, time));
    terms.preempt_at = time;
    change_terms(cluster, job, Want::kEnd, terms.reason);
  }
}

void preempt(Cluster& cluster, const ClusterJobPtr& job, const Claim& claim, const Decision& decision) {
  const OnPreempt fate = claim.duration == Duration(0) && decision.time ? OnPreempt::kKill : claim.fate;
  Event event{.action = fate == OnPreempt::kKill      ? "end"
                        : fate == OnPreempt::kSuspend ? "suspend"
                                                      : "preempt",
              .rule = "preemption",
              .message = decision.reason,
              .evidence = decision.evidence};
  job->course.terms.preempt_at.reset();
  if (fate == OnPreempt::kKill || fate == OnPreempt::kRequeue) {
    end_job(cluster, job, EndReason::kPreempted, std::move(event),
            decision.time ? std::optional(grace_to_be_gone_by(cluster, *decision.time)) : std::nullopt);
    return;
  }
  note(cluster, job, std::move(event));
  job->course.requeue = fate == OnPreempt::kCheckpoint;
  change_terms(cluster, job, job->course.requeue ? Want::kVacate : Want::kSuspend, decision.reason);
}

void announce(Cluster& cluster, const ClusterJobPtr& job, const Decision& decision) {
  Terms& terms = job->course.terms;
  note(cluster, job,
       {.action = "announce",
        .rule = "reservation",
        .message = decision.reason,
        .evidence = decision.evidence});
  terms.preempt_at = decision.time;
  change_terms(cluster, job, terms.want, terms.reason);
}

void leave_in_queue(Cluster& cluster, const ClusterJobPtr& job, Decision&& decision) {
  job->priority = decision.priority;
  job->estimated_start = decision.time;
  if (decision.ages && !job->course.aging_since) {
    job->course.aging_since = time_now();
    cluster.changed.insert(job);
  }
  decision.further_reasons.insert(decision.further_reasons.begin(), std::move(decision.reason));
  keep_waiting(cluster, job, std::move(decision.further_reasons));
}

void move_job(Cluster& cluster, const ClusterJobPtr& job, const std::string& to, const std::string& reason) {
  note(cluster, job,
       {.action = "migrate",
        .rule = "migration",
        .message = reason,
        .evidence = {fact("from", job->record.nodes.front()), fact("to", to)}});
  job->course.requeue = true;
  job->course.bound_for = to;
  job->course.terms.stays_frozen = true;
  // So that one that cannot be saved is left in peace for a while.
  job->course.placed_at = time_now();
  change_terms(cluster, job, Want::kVacate, reason);
}

void carry_out(Cluster& cluster, const ClusterJobPtr& job, const Claim& claim, Decision&& decision) {
  switch (decision.kind) {
    case Decision::Kind::kStart:
      return place(cluster, job, decision.nodes);
    case Decision::Kind::kResume:
      note(cluster, job, {.action = "resume", .rule = "preemption", .message = "there is room for it again"});
      return change_terms(cluster, job, Want::kRun, "there is room for it again");
    case Decision::Kind::kPreempt:
      return preempt(cluster, job, claim, decision);
    case Decision::Kind::kHurry:
      return hurry(cluster, job, decision.time.value_or(Time()));
    case Decision::Kind::kAnnounce:
      return announce(cluster, job, decision);
    case Decision::Kind::kMove:
      return move_job(cluster, job, decision.nodes.front(), decision.reason);
    case Decision::Kind::kWait:
      return leave_in_queue(cluster, job, std::move(decision));
  }
}

void publish_timetable(Cluster& cluster, Claims claims) {
  for (size_t index = 0; index < claims.jobs.size(); ++index) {
    ClusterJob& job = *claims.jobs[index];
    claims.facts[index] = claim_of(job);
    job.record.parties.clear();
    if (job.record.sharing.is_gang() && job.is_set_aside()) {
      claims.facts[index].standing = Standing::kPreempted;
    }
  }
  const Timetable timetable = draw_timetable(claims.hosts, claims.facts);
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

void make_plan(Cluster& cluster) {
  if (cluster.jobs.empty()) {
    return;
  }
  Claims claims = claims_of(cluster);
  int64_t position = 0;
  for (Decision& decision : schedule(claims.situation(cluster))) {
    const size_t index = decision.claim;
    const ClusterJobPtr& job = claims.jobs.at(index);
    job->position = decision.kind == Decision::Kind::kWait ? std::optional(++position) : std::nullopt;
    carry_out(cluster, job, claims.facts[index], std::move(decision));
  }
  if (std::ranges::any_of(claims.facts, &Claim::gang)) {
    publish_timetable(cluster, std::move(claims));
  }
}

Status begin_migration(Cluster& cluster, const ClusterJobPtr& job, const std::optional<std::string>& to,
                       const std::string& reason) {
  const Claims claims = claims_of(cluster);
  const size_t index = std::ranges::find(claims.jobs, job) - claims.jobs.begin();
  move_job(cluster, job, TRY(choose_destination(claims.situation(cluster), index, to)), reason);
  return {};
}

}  // namespace bridle::controller
