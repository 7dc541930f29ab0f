#include "controller/schedule/reserved_nodes.h"

#include <algorithm>

#include "common/text/unit_text.h"
#include "controller/schedule/gates.h"
#include "controller/schedule/victims.h"

namespace bridle {
namespace placing {
namespace {

struct Collision {
  const Reservation* reservation = nullptr;
  Time window = Time::max();
};

Collision first_collision(const Board& board, size_t index, Time until) {
  const JobRequest& request = board.requests[index];
  Collision first;
  for (const HostIndex host : board.placed[index]) {
    for (const Reservation* reservation : board.map.groups()[board.map.group_of(host)].reservations) {
      const Time window = window_after(*reservation, board.situation.now).value_or(Time::max());
      if (window < std::min(first.window, until) && !board.admits(*reservation, request)) {
        first = {reservation, window};
      }
    }
  }
  return first;
}

// What has been announced stands. At short notice, half of the time that is left goes to the warning.
Time time_to_preempt(const Situation& situation, const JobRequest& request, Time window) {
  const Duration needed = preemption_lead(situation.settings.reservations, request);
  if (request.preempt_at >= window - 2 * needed && request.preempt_at <= window) {
    return *request.preempt_at;
  }
  return std::max(window - needed, situation.now + (window - situation.now) / 2);
}

// A job that is leaving already may have a long grace.
std::vector<Decision> hurry_leavers(const Board& board) {
  const Time soon = board.situation.now + board.situation.settings.reservations.lead;
  std::vector<Decision> decisions;
  for (size_t index = 0; index < board.requests.size() && !board.situation.accounts.reservations.empty();
       ++index) {
    const JobRequest& request = board.requests[index];
    const Collision collision =
        request.standing == Standing::kLeaving ? first_collision(board, index, soon) : Collision();
    if (collision.reservation != nullptr && request.preempt_at != collision.window) {
      decisions.push_back({.kind = Decision::Kind::kHurry, .request = index, .time = collision.window});
    }
  }
  return decisions;
}

}  // namespace

std::vector<Decision> clear_reserved_nodes(Board& board) {
  const Time now = board.situation.now;
  std::vector<Decision> decisions = hurry_leavers(board);
  for (const size_t index : std::vector(board.settled)) {
    const JobRequest& request = board.requests[index];
    const auto [reservation, window] = first_collision(board, index, gone_by(request, now));
    // Only its grace would be in the way, and that is cut short when the time comes.
    const bool ends_in_time = later_by(now, request.duration) <= std::max(window, now);
    if (reservation == nullptr || (ends_in_time && window > now)) {
      if (request.preempt_at) {
        decisions.push_back({.kind = Decision::Kind::kAnnounce,
                             .request = index,
                             .reason = "no reservation is in its way any more"});
      }
      continue;
    }
    const Time time = time_to_preempt(board.situation, request, window);
    if (time <= now || time != request.preempt_at) {
      decisions.push_back({.kind = time <= now ? Decision::Kind::kPreempt : Decision::Kind::kAnnounce,
                           .request = index,
                           .reason = fmt::format("reservation {} needs its nodes from {}", reservation->name,
                                                 format_local_time(window)),
                           .evidence = {{.name = "reservation", .text = reservation->name},
                                        {.name = "reserved_from", .text = format_rfc3339(window)}},
                           .time = time <= now ? window : time});
    }
    if (time <= now) {
      unsettle(board, index);
    }
  }
  return decisions;
}

}  // namespace placing

Result<std::vector<std::string>> choose_reserved_nodes(const Situation& situation,
                                                       const Reservation& reservation, int64_t count) {
  const placing::HostNames names(situation.hosts);
  std::vector<bool> taken(situation.hosts.size());
  for (const Reservation& other : situation.accounts.reservations) {
    for (const placing::HostIndex host : other.name != reservation.name && ever_coincide(other, reservation)
                                             ? names.find_all(other.nodes)
                                             : placing::HostList()) {
      taken[host] = true;
    }
  }
  const Time window = window_after(reservation, situation.now).value_or(situation.now);
  // Its own nodes come first, and then those where it disturbs the fewest slots.
  std::vector<int64_t> harm(situation.hosts.size());
  for (const JobRequest& request : situation.requests) {
    for (const placing::HostIndex host : later_by(situation.now, request.duration) > window
                                             ? names.find_all(request.placed)
                                             : placing::HostList()) {
      harm[host] += request.demand.slots.milli;
    }
  }
  for (const placing::HostIndex host : names.find_all(reservation.nodes)) {
    harm[host] = -1;
  }
  std::vector<std::tuple<int64_t, int64_t, std::string>> usable;
  for (size_t index = 0; index < situation.hosts.size(); ++index) {
    const Host& host = situation.hosts[index];
    const bool is_kept_for_it = host.kept_bank && std::ranges::count(reservation.banks, *host.kept_bank) > 0;
    if (host.up && (!host.draining || is_kept_for_it) && !taken[index] &&
        placing::missing_from(host.features, reservation.features).empty()) {
      usable.emplace_back(harm[index], host.size.gpus, host.name);
    }
  }
  if (std::ssize(usable) < count) {
    return fail(
        "it needs {}, and finds {} in service{} that no other reservation has at that time; `bridle reserve "
        "ls` lists them",
        counted(count, "node"), usable.size(), reservation.features.empty() ? "" : " with those features");
  }
  std::sort(usable.begin(), usable.end());
  std::vector<std::string> chosen;
  for (const auto& [disturbed, gpus, name] : std::span(usable).first(count)) {
    chosen.push_back(name);
  }
  std::sort(chosen.begin(), chosen.end());
  return chosen;
}

}  // namespace bridle
