#include <fmt/format.h>

#include <algorithm>

#include "common/text/unit_text.h"
#include "common/util/text.h"
#include "controller/accounting/entitlement.h"
#include "controller/api/api.h"
#include "controller/rounds/gathering.h"
#include "controller/schedule/windows.h"

namespace bridle::controller {
namespace {

constexpr size_t kMostReservations = 1000;

Status check_reservation(const Accounting& accounting, const Reservation& wanted) {
  constexpr Duration kJustNow = std::chrono::minutes(1);
  TRY(check_name(wanted.name, "reservation"));
  if (std::ranges::count(accounting.accounts.reservations, wanted.name, &Reservation::name) > 0) {
    return fail("there is a reservation {} already; `bridle reserve rm` removes it", wanted.name);
  }
  if (accounting.accounts.reservations.size() >= kMostReservations) {
    return fail("there are {} reservations, which is the most", kMostReservations);
  }
  if (wanted.length <= Duration(0) || wanted.length > kLongestDuration) {
    return fail("--for must be a length of time, such as 2h");
  }
  if (wanted.every && (*wanted.every <= wanted.length || *wanted.every > kLongestDuration)) {
    return fail("--every must be longer than --for, which is {}", format_duration(wanted.length));
  }
  if (wanted.start < Time() || wanted.start >= kLatestTime) {
    return fail("--at: that time is out of range");
  }
  if (!wanted.every && (wanted.start < time_now() - kJustNow || !window_after(wanted, time_now()))) {
    return fail("--at: {} has passed", format_local_time(wanted.start));
  }
  for (const std::string& bank : wanted.banks) {
    TRY(find_bank(accounting, bank));
  }
  for (const std::string& user : wanted.users) {
    TRY(check_user_name(user));
  }
  return {};
}

Status check_named_nodes(const Cluster& cluster, const Reservation& wanted) {
  for (const std::string& node : wanted.nodes) {
    if (const auto member = cluster.members.find(node);
        member == cluster.members.end() || !member->second.offer.runs_jobs) {
      return fail("there is no node {} that runs jobs; `bridle nodes` lists them", quote(node));
    }
    for (const Reservation& other : cluster.accounting.accounts.reservations) {
      if (ever_coincide(other, wanted) && std::ranges::binary_search(other.nodes, node)) {
        return fail("reservation {} has {} for some of that time", other.name, node);
      }
    }
  }
  return {};
}

Result<Reservation> create_reservation(Cluster& cluster, const Call& call, Reservation wanted,
                                       int64_t node_count) {
  TRY(check_reservation(cluster.accounting, wanted));
  const std::set<std::string> named(wanted.nodes.begin(), wanted.nodes.end());
  wanted.nodes.assign(named.begin(), named.end());
  wanted.nodes_are_named = !named.empty();
  if (wanted.nodes_are_named) {
    TRY(check_named_nodes(cluster, wanted));
  } else if (node_count < 1) {
    return fail("a reservation needs a node");
  } else {
    wanted.nodes = TRY(choose_reserved_nodes(requests_of(cluster).situation(cluster), wanted, node_count));
  }
  save_reservation(cluster.accounting, wanted);
  note_of_site(
      cluster.accounting,
      event_by(call, EventKind::kReserve,
               fmt::format("reserved {} as {}, for {} from {}{}", fmt::join(wanted.nodes, ", "), wanted.name,
                           format_duration(wanted.length), format_local_time(wanted.start),
                           wanted.every ? " and every " + format_duration(*wanted.every) : ""),
               Rule::kReservation));
  return wanted;
}

}  // namespace

Status serve(Api& api, const Call& call, const ReserveRequest& request) {
  if ((request.create || request.remove) && !call.is_operator) {
    return Failure(
        Error{"only an operator, on one of the controller's operator_nodes, may make or remove a reservation",
              EPERM});
  }
  ReservationList list{api.cluster.accounting.accounts.reservations};
  if (request.create) {
    const Reservation made = TRY(create_reservation(api.cluster, call, *request.create, request.node_count));
    list.reservations = {made};
  } else if (request.remove) {
    std::erase_if(list.reservations, [&](const Reservation& each) { return each.name != request.remove; });
    if (list.reservations.empty()) {
      return fail("there is no reservation {}; `bridle reserve ls` lists them", quote(*request.remove));
    }
    remove_reservation(api.cluster.accounting, *request.remove);
    note_of_site(
        api.cluster.accounting,
        event_by(call, EventKind::kRm, "removed reservation " + *request.remove, Rule::kReservation));
  }
  for (Reservation& each : list.reservations) {
    each.start = window_after(each, time_now()).value_or(each.start);
  }
  std::ranges::stable_sort(list.reservations, {}, &Reservation::start);
  call.reply(std::move(list));
  return {};
}

}  // namespace bridle::controller
