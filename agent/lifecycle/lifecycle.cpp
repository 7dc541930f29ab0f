#include "agent/lifecycle/lifecycle.h"

#include "agent/lifecycle/suspension.h"

namespace bridle::agent {
namespace {

JobState state_of(const Job& job) {
  if (job.runtime.vacated && !job.is_active() && job.phase() != Phase::kFinishing) {
    return JobState::kCheckpointed;
  }
  switch (job.phase()) {
    case Phase::kQueued:
    case Phase::kStarting:
    case Phase::kClearing:
      return JobState::kQueued;
    case Phase::kEnded:
      return JobState::kEnded;
    default:
      return JobState::kRunning;
  }
}

}  // namespace

void transition(Lifecycle& lifecycle, const JobPtr& job, Trigger trigger) {
  const auto next = next_phase(job->phase(), trigger);
  if (!next) {
    return;
  }
  job->runtime.phase = *next;
  job->record.state = state_of(*job);
  job->watches.retry = {};
  lifecycle.core.jobs.refile(*job);
  apply_suspension(lifecycle.core, job);
  if (job->record.sharing.is_gang()) {
    lifecycle.room_changed.notify();
  }
  // Finishing changes nothing in the kernel, so a successor that never hears of it comes to the same end.
  if (*next != Phase::kFinishing) {
    save_eventually(lifecycle.core, *job);
  }
  enter_phase(lifecycle, job);
  notify_observers(*job);
}

void enter_phase(Lifecycle& lifecycle, const JobPtr& job) {
  lifecycle.core.jobs.refile(*job);
  switch (job->phase()) {
    case Phase::kQueued:
      return enter_queued(lifecycle, job);
    case Phase::kStarting:
      return enter_starting(lifecycle, job);
    case Phase::kClearing:
      return enter_clearing(lifecycle, job);
    case Phase::kRunning:
      return enter_running(lifecycle, job);
    case Phase::kEnding:
      return enter_ending(lifecycle, job);
    case Phase::kKilling:
      return enter_killing(lifecycle, job);
    case Phase::kFinishing:
      return enter_finishing(lifecycle, job);
    case Phase::kEnded:
      return enter_ended(lifecycle, job);
  }
}

}  // namespace bridle::agent
