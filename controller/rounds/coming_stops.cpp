#include "controller/rounds/coming_stops.h"

#include <algorithm>

#include "controller/rounds/attempts.h"

namespace bridle::controller {

bool give_notice(Cluster& cluster, const ClusterJobPtr& job) {
  ClusterRuntimeState& runtime = job->runtime;
  if (runtime.desired.phase != DesiredPhase::kRun || job->is_set_aside()) {
    return false;
  }
  const Duration notice = std::ranges::max_element(runtime.parts, {}, &Part::notice)->notice;
  job->room_needed_at = instant_now();
  if (!runtime.notice_until && notice > Duration(0)) {
    runtime.notice_until = time_now() + notice;
    review_coming_stop(cluster, job);
  }
  return runtime.notice_until > time_now();
}

void review_coming_stop(Cluster& cluster, const ClusterJobPtr& job) {
  // Several plans, so that one which had no time for the job does not begin its notice anew.
  constexpr Duration kNoLongerNeeded = std::chrono::seconds(3);
  ClusterRuntimeState& runtime = job->runtime;
  DesiredState& desired = runtime.desired;
  if (desired.phase != DesiredPhase::kRun || !job->is_placed()) {
    return;
  }
  if (runtime.notice_until && instant_now() - job->room_needed_at > kNoLongerNeeded) {
    runtime.notice_until.reset();
  }
  std::optional<Stop> first;
  if (runtime.notice_until) {
    first = {*runtime.notice_until, StopCause::kPreemption};
  }
  for (const Part& part : runtime.parts) {
    const auto& stop = part.own_stop;
    if (runtime.nodes > 1 && stop && (stop->time > time_now() || stop == desired.coming_stop)) {
      first = std::min(first.value_or(*stop), *stop);
    }
  }
  if (std::exchange(desired.coming_stop, first) != first) {
    set_desired_phase(cluster, job, desired.phase, desired.reason);
  }
}

}  // namespace bridle::controller
