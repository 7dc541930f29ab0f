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

Duration time_to_make_way(const ReservationSettings& settings, const Claim& claim) {
  constexpr Duration kLeastCheckpoint = std::chrono::seconds(3);

  const Bytes memory = claim.demand.memory.count > 0 ? claim.demand.memory : claim.memory_used;
  const Duration saving =
      kLeastCheckpoint + std::chrono::seconds(memory.count / settings.checkpoint_rate.count);
  return settings.lead + (claim.fate == OnPreempt::kSuspend ? Duration(0)
                          : claim.fate == OnPreempt::kCheckpoint
                              ? saving
                              : std::min<Duration>(claim.grace, std::chrono::minutes(1)));
}

std::optional<Time> window_in_the_way(const ReservationSettings& settings, const Reservation& reservation,
                                      const Claim& claim, Time start) {
  // A job takes a moment to start, and its time runs from then.
  constexpr Duration kLaunch = std::chrono::milliseconds(500);
  const auto window = window_after(reservation, start);
  Duration needed = claim.duration;
  if (window && (claim.rank == JobClass::kStandby || claim.was_displaced)) {
    needed = std::min(needed, 2 * time_to_make_way(settings, claim));
  }
  return window && later_by(start + kLaunch, needed) > *window ? window : std::nullopt;
}

}  // namespace bridle
