#include "controller/schedule/board.h"

namespace bridle::placing {

Board::Board(const Situation& given)
    : situation(given),
      hosts(given.hosts),
      claims(given.claims),
      map(given),
      tally(map),
      placed(claims.size()),
      vacancies_(map),
      promises_(hosts.size()) {
  now.reserve(hosts.size());
  for (const Host& host : hosts) {
    now.emplace_back(host, given.settings.gang);
  }
  later_ = now;
  for (size_t index = 0; index < claims.size(); ++index) {
    const Claim& claim = claims[index];
    if (claim.standing == Standing::kQueued) {
      continue;
    }
    placed[index] = map.names().find_all(claim.placed);
    const bool leaving = claim.standing == Standing::kLeaving;
    const Share share = claim.standing == Standing::kPreempted ? Share::kTheRest : Share::kAll;
    for (const HostIndex host : placed[index]) {
      now[host].add(claim, share, 1);
      if (!leaving) {
        later_[host].add(claim, share, 1);
      }
    }
    if (const auto next = leaving && claim.bound_for ? map.names().find(*claim.bound_for) : std::nullopt) {
      occupy(claim, {*next});
    } else {
      tally.add(claim, placed[index], 1);
    }
    if (claim.standing == Standing::kRunning) {
      settled.push_back(index);
    }
  }
  std::stable_sort(settled.begin(), settled.end(),
                   [this](size_t left, size_t right) { return claims[left].rank > claims[right].rank; });
  for (HostIndex host = 0; host < hosts.size(); ++host) {
    vacancies_.file(host, later_[host], false);
  }
  for (const Reservation& reservation : given.books.reservations) {
    admitted_banks_.push_back(given.books.subtrees(reservation.banks));
  }
  for (const SiteMap::Group& group : map.groups()) {
    const auto open = std::ranges::find_if(group.reservations, [&](const Reservation* reservation) {
      return window_after(*reservation, given.now).value_or(Time::max()) <= given.now;
    });
    open_reservations_.push_back(open == group.reservations.end() ? nullptr : *open);
  }
}

bool Board::admits(const Reservation& reservation, const Claim& claim) const {
  return admitted_banks_[&reservation - situation.books.reservations.data()].contains(claim.bank) ||
         std::ranges::count(reservation.users, claim.owner.user) > 0;
}

void Board::shift_later(HostIndex host, const Claim& claim, Share share, int sign) {
  later_[host].add(claim, share, sign);
  vacancies_.file(host, later_[host], promises_[host].has_value());
}

void Board::promise(HostIndex host, Promise made) {
  first_promise_ = std::min(first_promise_, made.time.value_or(situation.now));
  promises_[host] = std::move(made);
  vacancies_.file(host, later_[host], true);
}

bool Board::keeps_promise(HostIndex host, const Claim& claim) const {
  const auto& kept = promises_[host];
  // A suspended job is never held back for the queue, which may be waiting for its memory.
  if (!kept || claim.standing == Standing::kPreempted ||
      (kept->time && (gone_by(claim, situation.now) <= *kept->time || kept->load.fits(claim)))) {
    return true;
  }
  // While a reservation lasts, its nodes owe nothing to the jobs that it shuts out.
  const Reservation* open = open_reservation(map.group_of(host));
  return open != nullptr && !admits(*open, *kept->claim);
}

void Board::occupy(const Claim& claim, const HostList& chosen, int sign) {
  for (const HostIndex host : chosen) {
    now[host].add(claim, share_wanted(claim), sign);
    shift_later(host, claim, share_wanted(claim), sign);
    if (auto& kept = promises_[host]; kept && gone_by(claim, situation.now) > kept->time) {
      kept->load.add(claim, share_wanted(claim), sign);
    }
  }
  if (claim.standing != Standing::kPreempted) {
    tally.add(claim, chosen, sign);
  }
}

std::vector<std::string> Board::names_of(const HostList& chosen) const {
  std::vector<std::string> names;
  for (const HostIndex host : chosen) {
    names.push_back(hosts[host].name);
  }
  return names;
}

}  // namespace bridle::placing
