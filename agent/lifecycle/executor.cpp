#include <algorithm>

#include "agent/lifecycle/change_limits.h"
#include "agent/lifecycle/ending.h"
#include "agent/lifecycle/finishing.h"
#include "agent/lifecycle/suspension.h"
#include "common/util/pidfd.h"
#include "enforce/cgroup/members.h"

namespace bridle::agent {
namespace {

constexpr Duration kFluxRetry = std::chrono::milliseconds(20);

// A job that has ended by itself keeps that reason, unless it lost a process for memory on the way.
bool comes_too_late(const Job& job, EndReason reason) {
  const bool lost_a_process = reason == EndReason::kMemory || reason == EndReason::kMemoryPressure;
  const bool leader_gone =
      job.is_active() && has_leader(job) && (!job.leader || has_exited(job.leader.get()));
  return job.runtime.attempt.end_reason || (leader_gone && !lost_a_process);
}

void end_job(Lifecycle& lifecycle, const JobPtr& job, const Verdict& verdict) {
  if (job->phase() == Phase::kEnded) {
    return;
  }
  decide_end(lifecycle.core, *job, verdict);
  Attempt& attempt = job->runtime.attempt;
  const Duration grace =
      std::min(job->record.limits.grace.value_or(Duration(0)), verdict.grace.value_or(Duration::max()));
  attempt.kill_at = std::min(attempt.kill_at.value_or(Instant::max()), instant_now() + grace);

  if (job->phase() == Phase::kQueued) {
    conclude(lifecycle, job);
  } else if (job->phase() == Phase::kRunning) {
    stop_job(lifecycle, job);
  } else if (job->is_active()) {
    save_eventually(lifecycle.core, *job);
    look_at_ending(lifecycle, job);
  } else {
    // The step that is under way will see to it. A start may be stuck on one of the owner's files.
    save_eventually(lifecycle.core, *job);
    if (job->watches.helper) {
      lifecycle.core.log.warn_if(cgroup::kill_all(*job->group));
    }
  }
}

void change_suspension(Lifecycle& lifecycle, const JobPtr& job, const Verdict& verdict) {
  const bool held = verdict.action == Action::kSuspend;
  if (!held && job->runtime.vacated && is_suspended_for(*job, verdict.suspend_reason)) {
    job->runtime.vacated->suspend_reason = SuspendReason::kPreemption;
    note_verdict(lifecycle.core, *job, verdict);
    save_eventually(lifecycle.core, *job);
    lifecycle.room_changed.notify();
    return;
  }
  if (is_suspended_for(*job, verdict.suspend_reason) != held && (!held || !job->runtime.attempt.kill_at)) {
    set_suspended(lifecycle.core, job, verdict.suspend_reason, held);
    note_verdict(lifecycle.core, *job, verdict);
    suspension_changed(lifecycle, job);
    lifecycle.room_changed.notify();
  }
}

void throttle_job(Lifecycle& lifecycle, const JobPtr& job, const Verdict& verdict) {
  const auto cap = verdict.action == Action::kThrottle ? std::optional(verdict.cap) : std::nullopt;
  if (job->phase() != Phase::kRunning || job->record.throttled_cpus == cap) {
    return;
  }
  if (job->runtime.limits_in_flux) {
    job->watches.retry =
        lifecycle.core.loop.after(kFluxRetry, [&lifecycle, verdict] { carry_out(lifecycle, verdict); });
    return;
  }
  change_throttle(lifecycle, job, cap, [&lifecycle, job, verdict](const Status& changed) {
    if (changed) {
      note_verdict(lifecycle.core, *job, verdict);
    } else {
      note(lifecycle.core, *job,
           {.action = EventKind::kNotice,
            .rule = verdict.rule,
            .message = "its throttle could not be changed: " + changed.error().message});
    }
    save_eventually(lifecycle.core, *job);
  });
}

}  // namespace

// An end that comes while the job is on its way back to the queue takes the place of that.
void decide_end(Core& core, Job& job, const Verdict& verdict) {
  Attempt& attempt = job.runtime.attempt;
  const bool overrules = (attempt.requeue || job.runtime.vacated) && verdict.action == Action::kEnd;
  if (overrules) {
    job.runtime.vacated.reset();
  }
  if (overrules || (job.phase() != Phase::kFinishing && !comes_too_late(job, verdict.reason))) {
    attempt.end_reason = verdict.reason;
    attempt.requeue = verdict.action == Action::kRequeue;
    note_verdict(core, job, verdict);
  }
}

void carry_out(Lifecycle& lifecycle, const Verdict& verdict) {
  if (verdict.job.text.empty()) {
    lifecycle.core.notices.notify(record_event(lifecycle.core, {.event = event_of(verdict)}));
    return;
  }
  const JobPtr job = lifecycle.core.jobs.find(verdict.job);
  if (!job) {
    return;
  }
  switch (verdict.dry_run ? Action::kNotice : verdict.action) {
    case Action::kNotice:
    case Action::kWarn:
      note_verdict(lifecycle.core, *job, verdict);
      save_eventually(lifecycle.core, *job);
      return;
    case Action::kEnd:
    case Action::kRequeue:
      return end_job(lifecycle, job, verdict);
    case Action::kSuspend:
    case Action::kResume:
      return change_suspension(lifecycle, job, verdict);
    case Action::kThrottle:
    case Action::kUnthrottle:
      return throttle_job(lifecycle, job, verdict);
    case Action::kCheckpoint:
    case Action::kVacate:
      return lifecycle.checkpointer->save(job, verdict);
  }
}

}  // namespace bridle::agent
