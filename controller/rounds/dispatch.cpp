#include "controller/rounds/dispatch.h"

#include <algorithm>

#include "common/text/node_ranges.h"
#include "controller/rounds/arrays.h"
#include "controller/rounds/attempts.h"
#include "controller/rounds/coming_stops.h"
#include "controller/rounds/eligibility.h"
#include "controller/rounds/gathering.h"
#include "controller/rounds/joint_saves.h"
#include "controller/rounds/rounds.h"
#include "controller/rounds/survey.h"
#include "controller/schedule/job_request.h"

namespace bridle::controller {
namespace {

Duration grace_to_be_gone_by(const Accounting& accounting, Time time) {
  return std::max(time - accounting.settings.placement.reservations.lead / 4 - time_now(), Duration(0));
}

void hurry(Cluster& cluster, const ClusterJobPtr& job, Time time) {
  DesiredState& desired = job->runtime.desired;
  if (desired.phase == DesiredPhase::kEnd) {
    desired.grace =
        std::min(desired.grace.value_or(Duration::max()), grace_to_be_gone_by(cluster.accounting, time));
    desired.preempt_at = time;
    set_desired_phase(cluster, job, DesiredPhase::kEnd, desired.reason);
  }
}

void preempt(Cluster& cluster, const ClusterJobPtr& job, const JobRequest& request,
             const Decision& decision) {
  // A reservation has been announced long before.
  if (!decision.time && give_notice(cluster, job)) {
    return;
  }
  // Virtual nodes that have yet to be let go have done nothing that would be lost.
  const bool is_unstarted = has_virtual_nodes(*job) && job->runtime.desired.phase == DesiredPhase::kPrepare;
  const OnPreempt preempt_mode = is_unstarted                                       ? OnPreempt::kRequeue
                                 : request.duration == Duration(0) && decision.time ? OnPreempt::kKill
                                                                                    : request.preempt_mode;
  Event event{.action = preempt_mode == OnPreempt::kKill      ? EventKind::kEnd
                        : preempt_mode == OnPreempt::kSuspend ? EventKind::kSuspend
                                                              : EventKind::kPreempt,
              .rule = Rule::kPreemption,
              .message = decision.reason,
              .evidence = decision.evidence};
  job->runtime.desired.preempt_at = job->runtime.notice_until = std::nullopt;
  job->runtime.desired.coming_stop.reset();
  if (preempt_mode == OnPreempt::kKill || preempt_mode == OnPreempt::kRequeue) {
    end_job(cluster, job, EndReason::kPreempted, std::move(event),
            decision.time ? std::optional(grace_to_be_gone_by(cluster.accounting, *decision.time))
                          : std::nullopt);
    return;
  }
  note(cluster, job, std::move(event));
  job->runtime.requeue = preempt_mode == OnPreempt::kCheckpoint;
  set_desired_phase(cluster, job, job->runtime.requeue ? DesiredPhase::kVacate : DesiredPhase::kSuspend,
                    decision.reason);
}

void announce(Cluster& cluster, const ClusterJobPtr& job, const Decision& decision) {
  DesiredState& desired = job->runtime.desired;
  note(cluster, job,
       {.action = EventKind::kAnnounce,
        .rule = Rule::kReservation,
        .message = decision.reason,
        .evidence = decision.evidence});
  desired.preempt_at = decision.time;
  set_desired_phase(cluster, job, desired.phase, desired.reason);
}

void leave_in_queue(Cluster& cluster, const ClusterJobPtr& job, Decision&& decision) {
  if (decision.ages && !job->runtime.aging_since) {
    job->runtime.aging_since = time_now();
    cluster.round.changed.insert(job);
  }
  keep_waiting(cluster, job, reasons_in(std::move(decision)));
  if (QueueLine* line = job->line) {
    line->waiting_for = job->waiting_for;
    line->reason = job->planned_reason == WaitReason::kLimit ? WaitReason::kLimit : WaitReason::kPriority;
  }
}

void move_job(Cluster& cluster, const ClusterJobPtr& job, const std::vector<std::string>& to,
              const std::string& reason) {
  const auto list = [](const auto& nodes) { return fmt::format("{}", fmt::join(nodes, ",")); };
  note(cluster, job,
       {.action = EventKind::kMigrate,
        .rule = Rule::kMigration,
        .message = reason,
        .evidence = {fact("from", list(job->record.nodes)), fact("to", list(to))}});
  job->runtime.requeue = true;
  if (to.size() == 1) {
    job->runtime.bound_for = to.front();
    job->runtime.desired.stays_frozen = true;
  } else {
    job->runtime.moving_to = to;
  }
  // So that one that cannot be saved is left in peace for a while.
  job->runtime.placed_at = time_now();
  set_desired_phase(cluster, job, DesiredPhase::kVacate, reason);
}

void carry_out(Cluster& cluster, const ClusterJobPtr& job, const JobRequest& request, Decision&& decision) {
  switch (decision.kind) {
    case Decision::Kind::kStart:
      return place(cluster, job, decision.nodes);
    case Decision::Kind::kResume:
      note(
          cluster, job,
          {.action = EventKind::kResume, .rule = Rule::kPreemption, .message = "there is room for it again"});
      return set_desired_phase(cluster, job, DesiredPhase::kRun, "there is room for it again");
    case Decision::Kind::kPreempt:
      return preempt(cluster, job, request, decision);
    case Decision::Kind::kHurry:
      return hurry(cluster, job, decision.time.value_or(Time()));
    case Decision::Kind::kAnnounce:
      return announce(cluster, job, decision);
    case Decision::Kind::kMove:
      return move_job(cluster, job, decision.nodes, decision.reason);
    case Decision::Kind::kWait:
      return leave_in_queue(cluster, job, std::move(decision));
  }
}

void make_job_of_task(Cluster& cluster, JobRequests& requests, size_t request) {
  ClusterJobPtr& job = requests.jobs[request];
  // The next plan may start more.
  job->tasks_to_offer += 2;
  job->runtime.aging_since.reset();
  job = split_task(cluster, job, *index_of(requests.facts[request].id));
  job->runtime.after.clear();
}

void publish_timetable(Cluster& cluster, JobRequests requests) {
  for (size_t index = 0; index < requests.jobs.size(); ++index) {
    ClusterJob& job = *requests.jobs[index];
    requests.facts[index] = request_of(job);
    job.record.parties.clear();
    if (job.record.sharing.is_gang() && job.is_set_aside()) {
      requests.facts[index].standing = Standing::kPreempted;
    }
  }
  const Timetable timetable = draw_timetable(requests.hosts, requests.facts);
  for (const auto& [id, own] : timetable.turns) {
    const ClusterJobPtr& job = cluster.jobs.at(id);
    DesiredState& desired = job->runtime.desired;
    const Turns turns{own, timetable.parties, cluster.settings.placement.gang.slice};
    job->record.parties = own;
    job->record.party_count = timetable.parties;
    if (std::exchange(desired.turns, turns) != turns) {
      set_desired_phase(cluster, job, desired.phase, desired.reason);
    }
  }
}

// If the last job that a pass has seen of a line is given room, those behind it might have been too, and
// ahead of other lines. Returns whether there was such a line.
bool deepen_lines(const Cluster& cluster, const JobRequests& requests, std::span<const Decision> decisions) {
  constexpr int64_t kGrowth = 4;
  bool has_deepened = false;
  for (const Decision& decision : decisions) {
    if (requests.facts[decision.request].hidden_behind > 0 &&
        (decision.kind == Decision::Kind::kStart || decision.time == requests.now)) {
      QueueLine& line = *requests.jobs[decision.request]->line;
      line.depth = kGrowth * depth_of(cluster, line);
      has_deepened = true;
    }
  }
  return has_deepened;
}

// The next plan sees twice as many of a line, or of an array's tasks, as this one starts.
void reset_depths(Cluster& cluster, const JobRequests& requests) {
  for (const ClusterJobPtr& job : requests.jobs) {
    job->tasks_to_offer = 0;
    if (job->line != nullptr) {
      job->line->depth = 1;
    }
  }
  cluster.queue.singled_out.clear();
  cluster.survey.is_needed = std::ranges::any_of(requests.facts, &JobRequest::hidden_behind);
}

}  // namespace

void make_plan(Cluster& cluster) {
  if (cluster.jobs.empty()) {
    return;
  }
  JobRequests requests;
  std::vector<Decision> decisions;
  do {
    requests = requests_of(cluster);
    decisions = schedule(requests.situation(cluster));
  } while (deepen_lines(cluster, requests, decisions));
  reset_depths(cluster, requests);
  int64_t position = 0;
  bool is_exact = true;  // until a job is passed that has hidden ones behind it
  const ClusterJob* last_array = nullptr;
  for (Decision& decision : decisions) {
    const size_t index = decision.request;
    const bool was_exact = std::exchange(is_exact, is_exact && requests.facts[index].hidden_behind == 0);
    if (QueueLine* line = requests.jobs[index]->line;
        line != nullptr && decision.kind == Decision::Kind::kStart) {
      line->depth += 2;
    }
    if (const ClusterJob* array = requests.jobs.at(index).get(); array->record.array) {
      if (decision.kind == Decision::Kind::kStart) {
        make_job_of_task(cluster, requests, index);
      } else if (std::exchange(last_array, array) == array) {
        // An array stands in the queue where its first task does.
        continue;
      }
    }
    const ClusterJobPtr& job = requests.jobs.at(index);
    if (decision.kind != Decision::Kind::kWait) {
      job->position.reset();
    } else if (take_outlook(*job, decision, ++position == 1); was_exact) {
      job->position = position;
      job->estimated_start = decision.time;
    }
    carry_out(cluster, job, requests.facts[index], std::move(decision));
  }
  for (const ClusterJobPtr& job : requests.jobs) {
    if (job->runtime.notice_until) {
      review_coming_stop(cluster, job);
    }
  }
  if (std::ranges::any_of(requests.facts, &JobRequest::gang)) {
    publish_timetable(cluster, std::move(requests));
  }
}

Status begin_migration(Cluster& cluster, const ClusterJobPtr& job, const std::optional<std::string>& to,
                       const std::string& reason) {
  const JobRequests requests = requests_of(cluster);
  const size_t index = std::ranges::find(requests.jobs, job) - requests.jobs.begin();
  if (job->runtime.nodes == 1) {
    const std::string node = TRY(choose_destination(requests.situation(cluster), index, to));
    move_job(cluster, job, {node}, reason);
    return {};
  }
  const std::vector<std::string> wanted = TRY(to ? parse_node_ranges(*to) : std::vector<std::string>());
  move_job(cluster, job, TRY(choose_destinations(requests.situation(cluster), index, wanted)), reason);
  return {};
}

}  // namespace bridle::controller
