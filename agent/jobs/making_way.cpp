#include "agent/jobs/making_way.h"

#include <algorithm>

#include "agent/cluster/link.h"
#include "agent/jobs/deadlines.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/queue.h"
#include "agent/jobs/suspension.h"
#include "agent/jobs/warnings.h"
#include "common/base/record_text.h"
#include "common/base/unit_text.h"

namespace bridle {
namespace {

constexpr std::string_view kDrainKind = "drain";

JobPtr outermost(const Node& node, JobPtr job) {
  while (const JobPtr parent = node.jobs.parent_of(*job)) {
    job = parent;
  }
  return job;
}

// A job that takes turns, or is suspended, cannot count on its wall-time limit coming first.
bool ends_before(const Node& node, const JobPtr& job, Time time) {
  const Limits& limits = job->record.limits;
  const bool steady =
      job->record.state == JobState::kRunning && !outermost(node, job)->record.sharing.is_gang();
  return (limits.stop_at && *limits.stop_at <= time) ||
         (steady && limits.wall_time &&
          time_now() + *limits.wall_time - wall_time(*job, instant_now()) <= time);
}

Verdict verdict_for(const Node& node, const Job& job, StopCause cause) {
  const bool drain = cause == StopCause::kDrain;
  const OnPreempt fate = job.record.sharing.fate(cause);
  Verdict verdict{.job = job.record.id,
                  .action = fate == OnPreempt::kKill         ? Action::kEnd
                            : fate == OnPreempt::kRequeue    ? Action::kRequeue
                            : fate == OnPreempt::kCheckpoint ? Action::kVacate
                                                             : Action::kSuspend,
                  .rule = std::string(word_for(cause)),
                  .reason = drain ? EndReason::kDrained : EndReason::kPreempted,
                  .grace = node.settings.preemption.grace,
                  .hold = drain ? Hold::kDrain : Hold::kPreemption,
                  .comes_back = true,
                  .fallback = Action::kSuspend};
  if (drain) {
    verdict.message = fmt::format("{} drained the node", node.drain->by);
    verdict.evidence = {fact("by_user", node.drain->by),
                        fact("stop_at", format_rfc3339(node.drain->time.value_or(Time())))};
  } else {
    verdict.message = job.life.attempt.preemption->message;
    verdict.evidence = job.life.attempt.preemption->evidence;
  }
  if (fate == OnPreempt::kKill) {
    verdict.advice =
        "to keep its work, run it with --on-preempt suspend; to have it run again, with --on-preempt requeue";
  } else {
    verdict.advice = drain ? "it goes on after `bridle undrain`" : "it goes on when there is room";
    verdict.lifts =
        fate == OnPreempt::kCheckpoint ? std::exchange(verdict.advice, std::nullopt) : std::nullopt;
  }
  return verdict;
}

}  // namespace

bool is_drained(const Node& node, const std::optional<Terms>& terms) {
  return node.drain &&
         !(terms && node.drain->kept_bank && std::ranges::count(terms->banks, *node.drain->kept_bank) > 0);
}

std::optional<Stop> stop_to_announce(const Node& node, const JobPtr& job) {
  const auto own = coming_stop(node, job);
  const auto& terms = outermost(node, job)->life.terms;
  return terms && terms->preempt_at && (!own || *terms->preempt_at < own->time)
             ? Stop{*terms->preempt_at, StopCause::kPreemption}
             : own;
}

std::optional<Stop> coming_stop(const Node& node, JobPtr job) {
  job = outermost(node, job);
  std::optional<Stop> stop;
  if (const auto& preemption = job->life.attempt.preemption) {
    stop = {preemption->time, StopCause::kPreemption};
  }
  if (is_drained(node, job->life.terms) && node.drain->time && !has_hold(*job, Hold::kDrain) &&
      (!stop || *node.drain->time < stop->time)) {
    stop = {*node.drain->time, StopCause::kDrain};
  }
  return stop;
}

void announce_stop(Node& node, const JobPtr& job, std::optional<Stop> stop) {
  const auto before = job->record.announced_stop;
  if (stop && stop != before && ends_before(node, job, stop->time)) {
    stop.reset();
  }
  if (stop == before) {
    return;
  }
  job->record.announced_stop = stop;
  if (stop) {
    const OnPreempt fate = outermost(node, job)->record.sharing.fate(stop->cause);
    note(node, *job,
         {.action = "announce",
          .rule = std::string(word_for(stop->cause)),
          .message = stop_text(*stop, fate),
          .evidence = {fact("stop_at", format_rfc3339(stop->time))}});
  } else if (before->time > time_now()) {
    note(node, *job,
         {.action = "announce",
          .rule = std::string(word_for(before->cause)),
          .message = fmt::format("the {} no longer concerns it", word_for(before->cause))});
  }
  save_eventually(node, *job);
  notify_observers(*job);
}

void make_way(Node& node, const JobPtr& job, StopCause cause) {
  const Verdict verdict = verdict_for(node, *job, cause);
  if (cause == StopCause::kPreemption && verdict.action == Action::kSuspend) {
    job->life.attempt.preemption.reset();
  }
  carry_out(node, verdict);
}

Duration notice_before_preemption(const Node& node, const JobPtr& job) {
  return std::min(notice_wanted(node, job), node.settings.preemption.notice);
}

void preempt(Node& node, const JobPtr& job, Preemption preemption) {
  const Duration notice = notice_before_preemption(node, job);
  preemption.time = time_now() + notice;
  job->life.attempt.preemption = std::move(preemption);
  if (notice == Duration(0)) {
    make_way(node, job, StopCause::kPreemption);
  } else {
    save_eventually(node, *job);
    review_deadlines(node, job);
  }
}

Status set_drain(Node& node, const std::optional<Drain>& drain) {
  TRY(drain ? node.store.put_node_value(kDrainKind, "", encode(*drain))
            : node.store.erase_node_value(kDrainKind, ""));
  node.drain = drain;
  if (node.link) {
    node.link->beat_soon();
  }
  for (const auto& job : node.jobs.all()) {
    if (!job->record.parent) {
      review_deadlines(node, job);
    }
  }
  review_room(node);
  return {};
}

Status recover_drain(Node& node) {
  for (const auto& bytes : TRY(node.store.node_values(kDrainKind))) {
    node.drain = TRY(decode_drain(bytes));
    node.log.warn(drain_text(*node.drain) + ", and no job starts until `bridle undrain`");
  }
  return {};
}

std::string drain_text(const Drain& drain) {
  return fmt::format("{} by {}{}{}", kBeingDrained, drain.by,
                     drain.kept_bank ? " for bank " + *drain.kept_bank : "",
                     drain.time ? ", with a stop time of " + format_local_time(*drain.time) : "");
}

}  // namespace bridle
