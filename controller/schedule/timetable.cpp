#include <algorithm>

#include "controller/schedule/site_map.h"

namespace bridle {
namespace {

using Vacancy = std::vector<int64_t>;  // on each node, in thousandths of a CPU

struct Troupe {
  const Claim* claim = nullptr;
  placing::HostList hosts;
};

// A gang that is wider than what a node has left for gangs has that node to itself.
bool join_party(const Troupe& gang, const Vacancy& whole, Vacancy& party) {
  const auto width = [&](placing::HostIndex host) {
    return std::min(gang.claim->demand.slots.milli, whole[host]);
  };
  if (std::ranges::any_of(gang.hosts, [&](placing::HostIndex host) { return width(host) > party[host]; })) {
    return false;
  }
  for (const placing::HostIndex host : gang.hosts) {
    party[host] -= width(host);
  }
  return true;
}

}  // namespace

Timetable draw_timetable(std::span<const Host> hosts, std::span<const Claim> claims) {
  const placing::HostNames names(hosts);
  Vacancy whole;
  for (const Host& host : hosts) {
    whole.push_back(std::max<int64_t>(host.offer.slots.milli, 1));
  }
  std::vector<Troupe> gangs;
  for (const Claim& claim : claims) {
    if (claim.gang && claim.standing == Standing::kRunning) {
      gangs.push_back({&claim, names.find_all(claim.placed)});
    } else if (!claim.gang &&
               (claim.standing == Standing::kRunning || claim.standing == Standing::kLeaving)) {
      for (const placing::HostIndex host : names.find_all(claim.placed)) {
        whole[host] = std::max<int64_t>(whole[host] - claim.demand.slots.milli, 1);
      }
    }
  }
  // In order of arrival, so that a newcomer changes no other gang's first party.
  std::vector<Vacancy> parties;
  std::vector<size_t> homes;
  for (const Troupe& gang : gangs) {
    size_t home = 0;
    while (!join_party(gang, whole, home < parties.size() ? parties[home] : parties.emplace_back(whole))) {
      ++home;
    }
    homes.push_back(home);
  }
  Timetable timetable{.parties = static_cast<int>(parties.size())};
  for (size_t gang = 0; gang < gangs.size(); ++gang) {
    std::vector<int>& turns = timetable.turns[gangs[gang].claim->id];
    for (size_t party = 0; party < parties.size(); ++party) {
      if (party == homes[gang] || join_party(gangs[gang], whole, parties[party])) {
        turns.push_back(static_cast<int>(party) + 1);
      }
    }
  }
  return timetable;
}

}  // namespace bridle
