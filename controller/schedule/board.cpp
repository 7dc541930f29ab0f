#include "controller/schedule/board.h"

namespace bridle::placing {

Board::Board(const PlacementSettings& settings, std::span<const Host> all_hosts,
             std::span<const Claim> all_claims)
    : hosts(all_hosts),
      claims(all_claims),
      map(settings, hosts),
      tally(map),
      placed(claims.size()),
      kept_for(hosts.size()) {
  now.reserve(hosts.size());
  for (const Host& host : hosts) {
    now.emplace_back(host, settings.gang);
    out_of_service.push_back(static_cast<char>(!host.up || host.draining));
  }
  later = now;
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
        later[host].add(claim, share, 1);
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
}

void Board::occupy(const Claim& claim, const HostList& chosen, int sign) {
  for (const HostIndex host : chosen) {
    now[host].add(claim, share_wanted(claim), sign);
    later[host].add(claim, share_wanted(claim), sign);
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
