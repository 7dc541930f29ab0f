#include "enforce/policy/cores.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <tuple>

namespace bridle {
namespace {

CoreList in_both(const CoreList& one, const CoreList& other) {
  CoreList both;
  std::ranges::set_intersection(one, other, std::back_inserter(both));
  return both;
}

// The free cores of the tightest set that has `count` of them.
CoreList tightest_fit(const Topology& topology, const CoreList& free, size_t count, size_t start) {
  // For each core, how much is free in all the sets that it is in.
  std::map<int, size_t> room_around;
  for (const CoreList& set : topology) {
    const CoreList spare = in_both(set, free);
    for (const int core : spare) {
      room_around[core] += spare.size();
    }
  }
  CoreList best = free;
  std::tuple least{SIZE_MAX, SIZE_MAX, SIZE_MAX};
  for (size_t index = 0; index < topology.size(); ++index) {
    const CoreList& set = topology[(start + index) % topology.size()];
    CoreList spare = in_both(set, free);
    if (spare.size() < count) {
      continue;
    }
    if (const std::tuple fit(set.size(), spare.size(), room_around[spare.front()]); fit < least) {
      least = fit;
      best = std::move(spare);
    }
  }
  return best;
}

// Those of the set that has the most of `free`, short of `count`.
CoreList largest_piece(const Topology& topology, const CoreList& free, size_t count) {
  CoreList best{free.front()};
  for (const CoreList& set : topology) {
    if (CoreList spare = in_both(set, free); spare.size() > best.size() && spare.size() <= count) {
      best = std::move(spare);
    }
  }
  return best;
}

}  // namespace

CoreList choose_cores(const Topology& topology, const CoreList& free, size_t count, size_t start) {
  CoreList chosen;
  for (CoreList left = free; chosen.size() < count && count <= free.size();) {
    left = tightest_fit(topology, left, count - chosen.size(), start);
    const CoreList piece = largest_piece(topology, left, count - chosen.size());
    chosen.insert(chosen.end(), piece.begin(), piece.end());
    std::erase_if(left, [&](int core) { return std::ranges::binary_search(piece, core); });
  }
  std::ranges::sort(chosen);
  return chosen;
}

}  // namespace bridle
