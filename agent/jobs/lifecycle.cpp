#include "agent/jobs/lifecycle.h"

#include "agent/jobs/ledger.h"
#include "agent/jobs/queue.h"
#include "agent/jobs/suspension.h"

namespace bridle {
namespace {

JobState state_of(const Job& job) {
  if (job.life.vacated && !job.is_active() && job.phase() != Phase::kFinishing) {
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

void transition(Node& node, const JobPtr& job, Trigger trigger) {
  const auto next = next_phase(job->phase(), trigger);
  if (!next) {
    return;
  }
  job->life.phase = *next;
  job->record.state = state_of(*job);
  job->watches.retry = {};

  apply_holds(node, job);
  if (job->record.sharing.is_gang()) {
    review_room_soon(node);
  }
  // Finishing changes nothing in the kernel, so a successor that never hears of it comes to the same end.
  if (*next != Phase::kFinishing) {
    save_eventually(node, *job);
  }
  enter_phase(node, job);
  notify_observers(*job);
}

void enter_phase(Node& node, const JobPtr& job) {
  switch (job->phase()) {
    case Phase::kQueued:
      return enter_queued(node, job);
    case Phase::kStarting:
      return enter_starting(node, job);
    case Phase::kClearing:
      return enter_clearing(node, job);
    case Phase::kRunning:
      return enter_running(node, job);
    case Phase::kEnding:
      return enter_ending(node, job);
    case Phase::kKilling:
      return enter_killing(node, job);
    case Phase::kFinishing:
      return enter_finishing(node, job);
    case Phase::kEnded:
      return enter_ended(node, job);
  }
}

}  // namespace bridle
