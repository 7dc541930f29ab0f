#include "agent/cluster/terms.h"

#include <algorithm>

#include "agent/cluster/link.h"
#include "agent/jobs/deadlines.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/queue.h"

namespace bridle {

void obey_terms(Node& node, const JobPtr& job) {
  if (!job->life.terms || job->life.obeyed == job->life.terms->serial) {
    return;
  }
  const Terms terms = *job->life.terms;
  Verdict verdict{.job = job->record.id,
                  .rule = "cluster",
                  .message = terms.reason,
                  .reason = terms.end_reason,
                  .grace = terms.grace,
                  .hold = Hold::kCluster};
  if (terms.want == Want::kEnd) {
    verdict.action = Action::kEnd;
    if (terms.end_reason == EndReason::kPreempted) {
      verdict.grace = std::min(terms.grace.value_or(Duration::max()), node.settings.preemption.grace);
    }
  } else if (job->phase() != Phase::kRunning) {
    return;
  } else {
    verdict.action = terms.want == Want::kVacate                  ? Action::kVacate
                     : terms.want == Want::kRun && !terms.stalled ? Action::kResume
                                                                  : Action::kSuspend;
  }
  job->life.obeyed = terms.serial;
  carry_out(node, verdict);
  if (terms.preempt_at || job->record.announced_stop) {
    review_deadlines(node, job);
  }
  if (job->record.sharing.is_gang()) {
    review_room_soon(node);
  }
  // The first terms are stored with the job, and obeying them again does no harm.
  if (terms.serial > 1) {
    save_eventually(node, *job);
  }
  report_soon(node, *job);
}

}  // namespace bridle
