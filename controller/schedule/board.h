#pragma once

#include "controller/schedule/load.h"
#include "controller/schedule/tally.h"

namespace bridle::placing {

// The cluster as one pass sees it, with the decisions of that pass so far.
struct Board {
  Board(const PlacementSettings& settings, std::span<const Host> all_hosts,
        std::span<const Claim> all_claims);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;

  // Gives a job room, or keeps it for one that will have it soon. A sign of -1 undoes it.
  void occupy(const Claim& claim, const HostList& chosen, int sign = 1);
  [[nodiscard]] std::vector<std::string> names_of(const HostList& chosen) const;

  std::span<const Host> hosts;
  std::span<const Claim> claims;
  SiteMap map;
  Tally tally;
  // Down or draining. These flags are in the cache when the hosts themselves are not.
  std::vector<char> out_of_service;
  std::vector<Load> now;
  std::vector<Load> later;       // once those that are leaving have left
  std::vector<HostList> placed;  // for each claim
  // Running, and not preempted or moved in this pass: the highest class first, and then the earliest.
  std::vector<size_t> settled;
  // For each node, the first job that is blocked and could use it. No job behind that one may start there.
  std::vector<const Claim*> kept_for;
};

}  // namespace bridle::placing
