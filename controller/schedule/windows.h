#pragma once

#include "controller/schedule/schedule.h"

// The times of reservations.
namespace bridle {

// The start of the reservation's first window that ends after `time`.
std::optional<Time> window_after(const Reservation& reservation, Time time);
bool ever_coincide(const Reservation& first, const Reservation& second);

// How long ahead of a window a job must begin to yield.
Duration preemption_lead(const ReservationSettings& settings, const JobRequest& request);
// The window that keeps a job from starting on the reservation's nodes at `start`, unless it is let in.
std::optional<Time> window_in_the_way(const ReservationSettings& settings, const Reservation& reservation,
                                      const JobRequest& request, Time start);

// The largest time stands for unknown.
inline Time later_by(Time time, Duration duration) {
  return duration >= Time::max() - time ? Time::max() : time + duration;
}
// By when a job that starts then is sure to be gone.
inline Time gone_by(const JobRequest& request, Time start) {
  return later_by(later_by(start, request.duration), request.grace);
}

}  // namespace bridle
