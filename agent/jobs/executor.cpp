#include <algorithm>

#include "agent/jobs/ending.h"
#include "agent/jobs/finishing.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "common/base/pidfd.h"
#include "enforce/cgroup/members.h"

namespace bridle {
namespace {

void note_verdict(Node& node, Job& job, const Verdict& verdict) {
  note(node, job,
       {.action = std::string(word_for(verdict.action)),
        .rule = verdict.rule,
        .message = verdict.message,
        .advice = verdict.advice,
        .evidence = verdict.evidence});
}

// A job that has ended by itself keeps that reason, unless it lost a process for memory on the way.
bool comes_too_late(const Job& job, EndReason reason) {
  const bool lost_a_process = reason == EndReason::kMemory || reason == EndReason::kMemoryPressure;
  const bool leader_gone = job.is_active() && (!job.leader || has_exited(job.leader.get()));
  return job.life.attempt.end_reason || (leader_gone && !lost_a_process);
}

void end_job(Node& node, const JobPtr& job, const Verdict& verdict) {
  if (job->phase() == Phase::kFinishing || job->phase() == Phase::kEnded) {
    return;
  }
  Attempt& attempt = job->life.attempt;
  if (!comes_too_late(*job, verdict.reason)) {
    attempt.end_reason = verdict.reason;
    note_verdict(node, *job, verdict);
  }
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
    // It is starting, and ends as soon as it has. Its helper may be stuck on one of the owner's files.
    save_eventually(node, *job);
    if (job->watches.helper) {
      node.log.warn_if(cgroup::kill_all(*job->group));
    }
  }
}

}  // namespace

void carry_out(Node& node, const Verdict& verdict) {
  const JobPtr job = node.jobs.find(verdict.job);
  if (!job) {
    return;
  }
  switch (verdict.action) {
    case Action::kNotice:
      note_verdict(node, *job, verdict);
      save_eventually(node, *job);
      return;
    case Action::kEnd:
      return end_job(node, job, verdict);
  }
}

}  // namespace bridle
