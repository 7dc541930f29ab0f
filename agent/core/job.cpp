#include "agent/core/job.h"

#include <algorithm>

namespace bridle::agent {

bool awaits_relief(const Job& job) {
  const auto& vacated = job.runtime.vacated;
  return vacated && (vacated->suspend_reason == SuspendReason::kCpuOffender ||
                     vacated->suspend_reason == SuspendReason::kMemoryPressure);
}

bool is_suspended_for(const Job& job, SuspendReason suspend_reason) {
  if (awaits_relief(job)) {
    return job.runtime.vacated->suspend_reason == suspend_reason;
  }
  const auto& suspend_reasons = job.record.suspended_by;
  return std::find(suspend_reasons.begin(), suspend_reasons.end(), suspend_reason) != suspend_reasons.end();
}

bool is_set_aside(const Job& job) {
  const auto& suspend_reasons = job.record.suspended_by;
  return std::any_of(suspend_reasons.begin(), suspend_reasons.end(), [](SuspendReason suspend_reason) {
    return suspend_reason != SuspendReason::kGang && suspend_reason != SuspendReason::kParent;
  });
}

bool is_detached(const Job& job) {
  const Origin& origin = job.runtime.origin;
  return origin.way == WayIn::kSpawn && !origin.relay && !origin.guest && !job.record.parent &&
         !job.record.part_of;
}

Duration wall_time(const Job& job, Instant now) {
  const Attempt& attempt = job.runtime.attempt;
  const Instant end = attempt.leader_gone.value_or(now);
  return std::max(end - attempt.started.value_or(end) - suspended_time(job, now), Duration(0));
}

Duration suspended_time(const Job& job, Instant now) {
  const Attempt& attempt = job.runtime.attempt;
  const Instant end = attempt.leader_gone.value_or(now);
  return attempt.suspended + std::max(end - attempt.suspended_since.value_or(end), Duration(0));
}

Duration time_suspended_by_owner(const Job& job, Instant now) {
  const Attempt& attempt = job.runtime.attempt;
  const Instant end = attempt.leader_gone.value_or(now);
  return attempt.suspended_by_owner +
         std::max(end - attempt.suspended_by_owner_since.value_or(end), Duration(0));
}

}  // namespace bridle::agent
