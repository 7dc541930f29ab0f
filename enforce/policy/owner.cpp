#include "enforce/policy/owner.h"

#include <fmt/format.h>

#include "common/text/unit_text.h"

namespace bridle {

std::optional<Verdict> judge_for_owner(const OwnerSettings& settings, const OwnerSign& sign,
                                       const LentJob& job) {
  const Duration quiet = std::min(settings.resume, settings.idle);
  const bool is_in_use = sign.age < quiet;
  Verdict verdict{.job = job.id,
                  .rule = Rule::kHostOwner,
                  .evidence = {fact("idle_seconds", sign.age), fact("limit_idle_seconds", quiet)},
                  .reason = EndReason::kPreempted,
                  .suspend_reason = SuspendReason::kHostOwner,
                  .comes_back = true,
                  .fallback = Action::kSuspend};
  if (!is_in_use && job.suspended_for) {
    verdict.action = Action::kResume;
    verdict.message = fmt::format("its node has been idle for {}", format_duration(quiet));
    return verdict;
  }
  if (is_in_use && !job.suspended_for) {
    verdict.action = Action::kSuspend;
    verdict.message = "the owner of its node is using it: " + sign.text;
    verdict.lifts = fmt::format("it goes on once the node has been idle for {}", format_duration(quiet));
    if (job.preempt_mode == OnPreempt::kSuspend) {
      verdict.advice = "with --checkpoint or --on-preempt requeue, it would move if the owner stayed";
    }
    return verdict;
  }
  if (!is_in_use || job.suspended_for < settings.vacate || job.preempt_mode == OnPreempt::kSuspend) {
    return std::nullopt;
  }
  verdict.action = job.preempt_mode == OnPreempt::kCheckpoint ? Action::kVacate
                   : job.preempt_mode == OnPreempt::kRequeue  ? Action::kRequeue
                                                              : Action::kEnd;
  verdict.message = fmt::format("the owner of its node has stayed for {}", format_duration(settings.vacate));
  return verdict;
}

}  // namespace bridle
