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
  for (uint32_t index = 0; index < situation.requests.size(); ++index) {
    const JobRequest& request = situation.requests[index];
    const bool is_preempted = request.standing == Standing::kPreempted;
    if (is_preempted || request.standing == Standing::kQueued) {
      Place& place = places_.emplace_back(
          Place{.request = index,
                .tier = static_cast<uint8_t>(2 * static_cast<int>(request.rank) + (is_preempted ? 1 : 0)),
                .ages = earlier[shares.account_of(index)]++ < situation.settings.priority.aging_jobs});
      place.total = priority_of(place).total();
    }
  }
  std::sort(places_.begin(), places_.end(), [](const Place& left, const Place& right) {
    return left.tier != right.tier     ? left.tier > right.tier
           : left.total != right.total ? left.total > right.total
                                       : left.request < right.request;
  });
}

Priority Ranking::priority_of(const Place& place) const {
  const PrioritySettings& weights = situation_.settings.priority;
  const JobRequest& request = situation_.requests[place.request];
  const Duration waited =
      place.ages ? situation_.now - request.aging_since.value_or(situation_.now) : Duration(0);
  // Its cube leaves the shares alone while waits are usual, and with no ceiling outweighs all else in the
  // end.
  const double age = std::max(to_seconds(waited), 0.0) / to_seconds(weights.aging_time);
  const Queue* queue = situation_.queue_of(request);
  return {.fair_share = weights.fair_share * shares_.nodes()[shares_.account_of(place.request)].priority,
          .aging = weights.aging * age * age * age,
          .size = weights.size * std::min(in_cpus(total_slots(request)) / std::max(all_slots_, 1.0), 1.0),
          .choice = weights.choice * request.choice,
          .queue = queue != nullptr ? queue->priority : 0,
          .forced = request.forced_priority};
}

}  // namespace bridle::placing
