#include <algorithm>

#include "agent/checkpoints/saving.h"
#include "agent/guards/notifier.h"
#include "agent/jobs/change_limits.h"
#include "agent/jobs/ending.h"
#include "agent/jobs/finishing.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/queue.h"
#include "agent/jobs/suspension.h"
#include "common/base/pidfd.h"
#include "enforce/cgroup/members.h"

namespace bridle {
namespace {

constexpr Duration kFluxRetry = std::chrono::milliseconds(20);

// A job that has ended by itself keeps that reason, unless it lost a process for memory on the way.
bool comes_too_late(const Job& job, EndReason reason) {
  const bool lost_a_process = reason == EndReason::kMemory || reason == EndReason::kMemoryPressure;
  const bool leader_gone = job.is_active() && (!job.leader || has_exited(job.leader.get()));
  return job.life.attempt.end_reason || (leader_gone && !lost_a_process);
}

void end_job(Node& node, const JobPtr& job, const Verdict& verdict) {
  if (job->phase() == Phase::kEnded) {
    return;
  }
  decide_end(node, *job, verdict);
  Attempt& attempt = job->life.attempt;
  const Duration grace =
      std::min(job->record.limits.grace.value_or(Duration(0)), verdict.grace.value_or(Duration::max()));
  attempt.kill_at = std::min(attempt.kill_at.value_or(Instant::max()), instant_now() + grace);

  if (job->phase() == Phase::kQueued) {
    conclude(node, job);
  } else if (job->phase() == Phase::kRunning) {
    stop_job(node, job);
  } else if (job->is_active()) {
    save_eventually(node, *job);
    look_at_ending(node, job);
  } else {
    // The step that is under way will see to it. A start may be stuck on one of the owner's files.
    save_eventually(node, *job);
    if (job->watches.helper) {
      node.log.warn_if(cgroup::kill_all(*job->group));
    }
  }
}

void change_hold(Node& node, const JobPtr& job, const Verdict& verdict) {
  const bool held = verdict.action == Action::kSuspend;
  if (!held && job->life.vacated && has_hold(*job, verdict.hold)) {
    job->life.vacated->hold = Hold::kPreemption;
    note_verdict(node, *job, verdict);
    save_eventually(node, *job);
    review_room_soon(node);
    return;
  }
  if (has_hold(*job, verdict.hold) != held && (!held || !job->life.attempt.kill_at)) {
    set_hold(node, job, verdict.hold, held);
    note_verdict(node, *job, verdict);
    holds_changed(node, job);
    review_room_soon(node);
  }
}

void throttle_job(Node& node, const JobPtr& job, const Verdict& verdict) {
  const auto cap = verdict.action == Action::kThrottle ? std::optional(verdict.cap) : std::nullopt;
  if (job->phase() != Phase::kRunning || job->record.throttled_cpus == cap) {
    return;
  }
  if (job->life.limits_in_flux) {
    job->watches.retry = node.loop.after(kFluxRetry, [&node, verdict] { carry_out(node, verdict); });
    return;
  }
  change_throttle(node, job, cap, [&node, job, verdict](const Status& changed) {
    if (changed) {
      note_verdict(node, *job, verdict);
    } else {
      note(node, *job,
           {.action = "notice",
            .rule = verdict.rule,
            .message = "its throttle could not be changed: " + changed.error().message});
    }
    save_eventually(node, *job);
  });
}

}  // namespace

// An end that comes while the job is on its way back to the queue takes the place of that.
void decide_end(Node& node, Job& job, const Verdict& verdict) {
  Attempt& attempt = job.life.attempt;
  const bool overrules = (attempt.requeue || job.life.vacated) && verdict.action == Action::kEnd;
  if (overrules) {
    job.life.vacated.reset();
  }
  if (overrules || (job.phase() != Phase::kFinishing && !comes_too_late(job, verdict.reason))) {
    attempt.end_reason = verdict.reason;
    attempt.requeue = verdict.action == Action::kRequeue;
    note_verdict(node, job, verdict);
  }
}

void carry_out(Node& node, const Verdict& verdict) {
  if (verdict.job.text.empty()) {
    node.notifier->send(record_event(node, {.event = event_of(verdict)}));
    return;
  }
  const JobPtr job = node.jobs.find(verdict.job);
  if (!job) {
    return;
  }
  switch (verdict.dry_run ? Action::kNotice : verdict.action) {
    case Action::kNotice:
    case Action::kWarn:
      note_verdict(node, *job, verdict);
      save_eventually(node, *job);
      return;
    case Action::kEnd:
    case Action::kRequeue:
      return end_job(node, job, verdict);
    case Action::kSuspend:
    case Action::kResume:
      return change_hold(node, job, verdict);
    case Action::kThrottle:
    case Action::kUnthrottle:
      return throttle_job(node, job, verdict);
    case Action::kCheckpoint:
    case Action::kVacate:
      return save_job(node, job, verdict);
  }
}

}  // namespace bridle
