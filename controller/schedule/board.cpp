#include "controller/schedule/board.h"

namespace bridle::placing {

Board::Board(const Situation& given)
    : situation(given),
      hosts(given.hosts),
      requests(given.requests),
      map(given),
      tally(map),
      totals(hosts),
      placed(requests.size()),
      vacancies_(map),
      promises_(hosts.size()) {
  now.reserve(hosts.size());
  for (const Host& host : hosts) {
    now.emplace_back(host, given.settings.gang);
  }
  later_ = now;
  for (size_t index = 0; index < requests.size(); ++index) {
    const JobRequest& request = requests[index];
    if (request.standing == Standing::kQueued) {
      continue;
    }
    placed[index] = map.names().find_all(request.placed);
    const bool leaving = request.standing == Standing::kLeaving;
    const Share share = request.standing == Standing::kPreempted ? Share::kTheRest : Share::kAll;
    for (const HostIndex host : placed[index]) {
      now[host].add(request, share, 1);
      totals.add(request, host, share, 1);
      if (!leaving) {
        later_[host].add(request, share, 1);
      }
    }
    if (const auto next =
            leaving && request.bound_for ? map.names().find(*request.bound_for) : std::nullopt) {
      occupy(request, {*next});
    } else {
      tally.add(request, placed[index], 1);
    }
    if (request.standing == Standing::kRunning) {
      settled.push_back(index);
    }
  }
  std::stable_sort(settled.begin(), settled.end(),
                   [this](size_t left, size_t right) { return requests[left].rank > requests[right].rank; });
  for (HostIndex host = 0; host < hosts.size(); ++host) {
    vacancies_.file(host, later_[host], false);
    for (const auto& [rank, amount] : hosts[host].preemptible) {
      const JobRequest jobs{.id = {hosts[host].name + "'s own jobs"},
                            .demand = amount,
                            .rank = rank,
                            .preempt_mode = OnPreempt::kKill};
      local_jobs.insert(rank == JobClass::kStandby ? local_jobs.end() : local_jobs.begin(), {jobs, {host}});
    }
  }
  for (const Reservation& reservation : given.accounts.reservations) {
    admitted_banks_.push_back(given.accounts.subtrees(reservation.banks));
  }
  for (const SiteMap::Group& group : map.groups()) {
    const auto open = std::ranges::find_if(group.reservations, [&](const Reservation* reservation) {
      return window_after(*reservation, given.now).value_or(Time::max()) <= given.now;
    });
    open_reservations_.push_back(open == group.reservations.end() ? nullptr : *open);
  }
}

bool Board::admits(const Reservation& reservation, const JobRequest& request) const {
  return admitted_banks_[&reservation - situation.accounts.reservations.data()].contains(request.bank) ||
         std::ranges::count(reservation.users, request.owner.user) > 0;
}

void Board::shift_later(HostIndex host, const JobRequest& request, Share share, int sign) {
  later_[host].add(request, share, sign);
  vacancies_.file(host, later_[host], promises_[host].has_value());
}

void Board::evict_local_jobs(JobRequest& jobs, HostIndex host, const JobRequest& request) {
  const Resources spare = later_[host].spare();
  const Resources& need = request.demand;
  Resources& held = jobs.demand;
  const JobRequest part{
      .demand = {std::clamp(need.slots - Cpus{later_[host].free_slots()}, Cpus{0}, held.slots),
                 std::clamp(need.memory - spare.memory, Bytes{0}, held.memory),
                 std::clamp<int64_t>(need.gpus - spare.gpus, 0, held.gpus)}};
  held = {held.slots - part.demand.slots, held.memory - part.demand.memory, held.gpus - part.demand.gpus};
  now[host].add(part, Share::kAll, -1);
  shift_later(host, part, Share::kAll, -1);
}

void Board::promise(HostIndex host, Promise made) {
  first_promise_ = std::min(first_promise_, made.time.value_or(situation.now));
  promises_[host] = std::move(made);
  vacancies_.file(host, later_[host], true);
}

bool Board::keeps_promise(HostIndex host, const JobRequest& request) const {
  const auto& kept = promises_[host];
  // A suspended job is never held back for the queue, which may be waiting for its memory.
  if (!kept || request.standing == Standing::kPreempted ||
      (kept->time && (gone_by(request, situation.now) <= *kept->time || kept->load.fits(request)))) {
    return true;
  }
  // While a reservation lasts, its nodes owe nothing to the jobs that it shuts out.
  const Reservation* open = open_reservation(map.group_of(host));
  return open != nullptr && !admits(*open, *kept->request);
}

void Board::occupy(const JobRequest& request, const HostList& chosen, int sign) {
  for (const HostIndex host : chosen) {
    now[host].add(request, share_wanted(request), sign);
    totals.add(request, host, share_wanted(request), sign);
    shift_later(host, request, share_wanted(request), sign);
    if (auto& kept = promises_[host]; kept && gone_by(request, situation.now) > kept->time) {
      kept->load.add(request, share_wanted(request), sign);
    }
  }
  if (request.standing != Standing::kPreempted) {
    tally.add(request, chosen, sign);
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
