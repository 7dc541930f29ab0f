#include "controller/schedule/ranking.h"

#include <algorithm>

#include "controller/schedule/gates.h"

namespace bridle::placing {

Ranking::Ranking(const Situation& situation, const ShareTree& shares)
    : situation_(situation), shares_(shares) {
  for (const Host& host : situation.hosts) {
    all_slots_ += in_cpus(host.size.slots);
  }
  std::vector<int64_t> earlier(shares.nodes().size());
  for (uint32_t index = 0; index < situation.claims.size(); ++index) {
    const Claim& claim = situation.claims[index];
    const bool is_preempted = claim.standing == Standing::kPreempted;
    if (is_preempted || claim.standing == Standing::kQueued) {
      Place& place = places_.emplace_back(
          Place{.claim = index,
                .tier = static_cast<uint8_t>(2 * static_cast<int>(claim.rank) + (is_preempted ? 1 : 0)),
                .ages = earlier[shares.account_of(index)]++ < situation.settings.priority.aging_jobs});
      place.total = priority_of(place).total();
    }
  }
  std::sort(places_.begin(), places_.end(), [](const Place& left, const Place& right) {
    return left.tier != right.tier     ? left.tier > right.tier
           : left.total != right.total ? left.total > right.total
                                       : left.claim < right.claim;
  });
}

Priority Ranking::priority_of(const Place& place) const {
  const PrioritySettings& weights = situation_.settings.priority;
  const Claim& claim = situation_.claims[place.claim];
  const Duration waited =
      place.ages ? situation_.now - claim.aging_since.value_or(situation_.now) : Duration(0);
  // Its cube leaves the shares alone while waits are usual, and with no ceiling outweighs all else in the
  // end.
  const double age = std::max(to_seconds(waited), 0.0) / to_seconds(weights.aging_time);
  return {.fair_share = weights.fair_share * shares_.nodes()[shares_.account_of(place.claim)].priority,
          .aging = weights.aging * age * age * age,
          .size = weights.size * std::min(in_cpus(total_slots(claim)) / std::max(all_slots_, 1.0), 1.0),
          .choice = weights.choice * claim.choice,
          .forced = claim.forced_priority};
}

}  // namespace bridle::placing
