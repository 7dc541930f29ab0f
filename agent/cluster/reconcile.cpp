#include "agent/cluster/reconcile.h"

#include <algorithm>

#include "agent/lifecycle/deadlines.h"

namespace bridle::agent {

void reconcile(Lifecycle& lifecycle, const JobPtr& job) {
  if (!job->runtime.desired || job->runtime.observed_generation == job->runtime.desired->generation) {
    return;
  }
  const DesiredState desired = *job->runtime.desired;
  if (is_virtual_node(*job)) {
    lifecycle.checkpointer->follow_order(job);
  }
  Verdict verdict{.job = job->record.id,
                  .rule = Rule::kCluster,
                  .message = desired.reason,
                  .reason = desired.end_reason,
                  .grace = desired.grace,
                  .suspend_reason = SuspendReason::kCluster};
  if (desired.phase == DesiredPhase::kEnd) {
    verdict.action = Action::kEnd;
    if (desired.end_reason == EndReason::kPreempted) {
      verdict.grace =
          std::min(desired.grace.value_or(Duration::max()), lifecycle.core.settings.preemption.grace);
    }
  } else if (job->phase() != Phase::kRunning) {
    return;
  } else {
    verdict.action = desired.phase == DesiredPhase::kVacate                    ? Action::kVacate
                     : desired.phase == DesiredPhase::kRun && !desired.stalled ? Action::kResume
                                                                               : Action::kSuspend;
  }
  job->runtime.observed_generation = desired.generation;
  // A virtual node is vacated by the joint order.
  if (verdict.action != Action::kVacate || !is_virtual_node(*job)) {
    carry_out(lifecycle, verdict);
  }
  if (desired.preempt_at || desired.coming_stop || job->record.announced_stop) {
    review_deadlines(lifecycle, job);
  }
  if (job->record.sharing.is_gang() || (desired.generation > 1 && !job->record.cores.empty())) {
    lifecycle.room_changed.notify();
  }
  // The first desired state are stored with the job, and obeying them again does no harm.
  if (desired.generation > 1) {
    save_eventually(lifecycle.core, *job);
  }
  lifecycle.core.job_changed.notify(*job);
}

void reconcile_from_now_on(Lifecycle& lifecycle) {
  lifecycle.began_running.subscribe([&lifecycle](const JobPtr& job) { reconcile(lifecycle, job); });
}

}  // namespace bridle::agent
