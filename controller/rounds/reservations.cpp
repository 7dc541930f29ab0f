#include "controller/rounds/reservations.h"

#include <fmt/format.h>

#include <algorithm>

#include "controller/rounds/gathering.h"
#include "controller/schedule/windows.h"

namespace bridle::controller {
namespace {

bool has_lost_a_node(const Cluster& cluster, const Reservation& reservation) {
  return !reservation.nodes_are_named && std::ranges::any_of(reservation.nodes, [&](const std::string& node) {
    const auto member = cluster.members.find(node);
    // A node has a while to speak after the controller starts.
    const bool is_awaited = member != cluster.members.end() && !member->second.heard &&
                            instant_now() - cluster.started < cluster.settings.nodes.silence;
    return !is_awaited &&
           (member == cluster.members.end() || !member->second.is_up || member->second.offer.draining);
  });
}

}  // namespace

void tend_reservations(Cluster& cluster) {
  std::optional<JobRequests> requests;
  for (Reservation reservation : std::vector(cluster.accounting.accounts.reservations)) {
    if (!window_after(reservation, time_now())) {
      remove_reservation(cluster.accounting, reservation.name);
      note_of_site(cluster.accounting, {.action = EventKind::kExpire,
                                        .rule = Rule::kReservation,
                                        .message = fmt::format("reservation {} is over", reservation.name)});
    } else if (has_lost_a_node(cluster, reservation)) {
      const Situation situation =
          (requests ? *requests : requests.emplace(requests_of(cluster))).situation(cluster);
      const auto nodes = choose_reserved_nodes(situation, reservation, std::ssize(reservation.nodes));
      if (nodes && std::exchange(reservation.nodes, *nodes) != *nodes) {
        save_reservation(cluster.accounting, reservation);
        note_of_site(cluster.accounting,
                     {.action = EventKind::kReserve,
                      .rule = Rule::kReservation,
                      .message = fmt::format("a node of reservation {} left service, so it now has {}",
                                             reservation.name, fmt::join(*nodes, ", "))});
      }
    }
  }
}

}  // namespace bridle::controller
