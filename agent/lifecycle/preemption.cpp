#include "agent/lifecycle/preemption.h"

#include <algorithm>

#include "agent/core/drain.h"
#include "agent/lifecycle/deadlines.h"
#include "agent/lifecycle/warnings.h"
#include "common/text/record_text.h"
#include "common/text/unit_text.h"

namespace bridle::agent {
namespace {

JobPtr outermost(const Core& core, JobPtr job) {
  while (const JobPtr parent = core.jobs.parent_of(*job)) {
    job = parent;
  }
  return job;
}

// A job that takes turns, or is suspended, cannot count on its wall-time limit coming first.
bool ends_before(const Core& core, const JobPtr& job, Time time) {
  const Limits& limits = job->record.limits;
  const bool steady =
      job->record.state == JobState::kRunning && !outermost(core, job)->record.sharing.is_gang();
  return (limits.stop_at && *limits.stop_at <= time) ||
         (steady && limits.wall_time &&
          time_now() + *limits.wall_time - wall_time(*job, instant_now()) <= time);
}

Verdict verdict_for(const Core& core, const Job& job, StopCause cause) {
  const bool drain = cause == StopCause::kDrain;
  const OnPreempt preempt_mode = job.record.sharing.preempt_mode(cause);
  Verdict verdict{.job = job.record.id,
                  .action = preempt_mode == OnPreempt::kKill         ? Action::kEnd
                            : preempt_mode == OnPreempt::kRequeue    ? Action::kRequeue
                            : preempt_mode == OnPreempt::kCheckpoint ? Action::kVacate
                                                                     : Action::kSuspend,
                  .rule = spelt_like<Rule>(cause),
                  .reason = drain ? EndReason::kDrained : EndReason::kPreempted,
                  .grace = core.settings.preemption.grace,
                  .suspend_reason = drain ? SuspendReason::kDrain : SuspendReason::kPreemption,
                  .comes_back = true,
                  .fallback = Action::kSuspend};
  if (drain) {
    verdict.message = fmt::format("{} drained the node", core.drain->by);
    verdict.evidence = {fact("by_user", core.drain->by),
                        fact("stop_at", format_rfc3339(core.drain->time.value_or(Time())))};
  } else {
    verdict.message = job.runtime.attempt.preemption->message;
    verdict.evidence = job.runtime.attempt.preemption->evidence;
  }
  if (preempt_mode == OnPreempt::kKill) {
    verdict.advice =
        "to keep its work, run it with --on-preempt suspend; to have it run again, with --on-preempt requeue";
  } else {
    verdict.advice = drain ? "it goes on after `bridle undrain`" : "it goes on when there is room";
    verdict.lifts =
        preempt_mode == OnPreempt::kCheckpoint ? std::exchange(verdict.advice, std::nullopt) : std::nullopt;
  }
  return verdict;
}

}  // namespace

std::optional<Stop> stop_to_announce(const Core& core, const JobPtr& job) {
  std::optional<Stop> first = coming_stop(core, job);
  const auto consider = [&](const Stop& stop) { first = std::min(first.value_or(stop), stop); };
  const auto& desired = outermost(core, job)->runtime.desired;
  if (desired && desired->preempt_at) {
    consider({*desired->preempt_at, StopCause::kPreemption});
  }
  if (desired && desired->coming_stop) {
    consider(*desired->coming_stop);
  }
  return first;
}

std::optional<Stop> coming_stop(const Core& core, JobPtr job) {
  job = outermost(core, job);
  std::optional<Stop> stop;
  if (const auto& preemption = job->runtime.attempt.preemption) {
    stop = {preemption->time, StopCause::kPreemption};
  }
  if (is_drained(core, job->runtime.desired) && core.drain->time &&
      !is_suspended_for(*job, SuspendReason::kDrain) && (!stop || *core.drain->time < stop->time)) {
    stop = {*core.drain->time, StopCause::kDrain};
  }
  return stop;
}

void announce_stop(Core& core, const JobPtr& job, std::optional<Stop> stop) {
  const auto before = job->record.announced_stop;
  if (stop && stop != before && ends_before(core, job, stop->time)) {
    stop.reset();
  }
  if (stop == before) {
    return;
  }
  job->record.announced_stop = stop;
  if (stop) {
    const OnPreempt preempt_mode = outermost(core, job)->record.sharing.preempt_mode(stop->cause);
    note(core, *job,
         {.action = EventKind::kAnnounce,
          .rule = spelt_like<Rule>(stop->cause),
          .message = stop_text(*stop, preempt_mode),
          .evidence = {fact("stop_at", format_rfc3339(stop->time))}});
  } else if (before->time > time_now()) {
    note(core, *job,
         {.action = EventKind::kAnnounce,
          .rule = spelt_like<Rule>(before->cause),
          .message = fmt::format("the {} no longer concerns it", word_for(before->cause))});
  }
  save_eventually(core, *job);
  notify_observers(*job);
}

void preempt_now(Lifecycle& lifecycle, const JobPtr& job, StopCause cause) {
  const Verdict verdict = verdict_for(lifecycle.core, *job, cause);
  if (cause == StopCause::kPreemption && verdict.action == Action::kSuspend) {
    job->runtime.attempt.preemption.reset();
  }
  carry_out(lifecycle, verdict);
}

Duration notice_before_preemption(const Core& core, const JobPtr& job) {
  return std::min(notice_wanted(core, job), core.settings.preemption.notice);
}

void preempt(Lifecycle& lifecycle, const JobPtr& job, Preemption preemption) {
  const Duration notice = notice_before_preemption(lifecycle.core, job);
  preemption.time = time_now() + notice;
  job->runtime.attempt.preemption = std::move(preemption);
  if (notice == Duration(0)) {
    preempt_now(lifecycle, job, StopCause::kPreemption);
  } else {
    save_eventually(lifecycle.core, *job);
    review_deadlines(lifecycle, job);
  }
}

}  // namespace bridle::agent
