#include "controller/schedule/windows.h"

#include <algorithm>
#include <numeric>

namespace bridle {

std::optional<Time> window_after(const Reservation& reservation, Time time) {
  const Duration past_first = time - (reservation.start + reservation.length);
  if (past_first < Duration(0)) {
    return reservation.start;
  }
  return reservation.every
             ? std::optional(reservation.start + (past_first / *reservation.every + 1) * *reservation.every)
             : std::nullopt;
}

bool ever_coincide(const Reservation& first, const Reservation& second) {
  if (!first.every || !second.every) {
    const Reservation& once = first.every ? second : first;
    const auto other = window_after(first.every ? first : second, once.start);
    return other && *other < once.start + once.length;
  }
  // Sooner or later their starts differ by every multiple of this.
  const Duration step(std::gcd(first.every->count(), second.every->count()));
  const Duration offset = ((second.start - first.start) % step + step) % step;
  return offset < first.length || step - offset < second.length;
}

Duration preemption_lead(const ReservationSettings& settings, const JobRequest& request) {
  constexpr Duration kLeastCheckpoint = std::chrono::seconds(3);

  const Bytes memory = request.demand.memory.count > 0 ? request.demand.memory : request.memory_used;
  const Duration saving =
      kLeastCheckpoint + std::chrono::seconds(memory.count / settings.checkpoint_rate.count);
  return settings.lead + (request.preempt_mode == OnPreempt::kSuspend ? Duration(0)
                          : request.preempt_mode == OnPreempt::kCheckpoint
                              ? saving
                              : std::min<Duration>(request.grace, std::chrono::minutes(1)));
}

std::optional<Time> window_in_the_way(const ReservationSettings& settings, const Reservation& reservation,
                                      const JobRequest& request, Time start) {
  // A job takes a moment to start, and its time runs from then.
  constexpr Duration kLaunch = std::chrono::milliseconds(500);
  const auto window = window_after(reservation, start);
  Duration needed = request.duration;
  if (window && (request.rank == JobClass::kStandby || request.was_displaced)) {
    needed = std::min(needed, 2 * preemption_lead(settings, request));
  }
  return window && later_by(start + kLaunch, needed) > *window ? window : std::nullopt;
}

}  // namespace bridle
