#pragma once

#include "controller/schedule/fair_share.h"

namespace bridle::placing {

// The order of the queue: by class, suspended jobs before queued ones, by priority, and by arrival.
class Ranking {
 public:
  struct Place {
    double total = 0;
    uint32_t request = 0;
    uint8_t tier = 0;
    bool ages = false;
  };

  Ranking(const Situation& situation, const ShareTree& shares);

  [[nodiscard]] const std::vector<Place>& places() const { return places_; }
  [[nodiscard]] Priority priority_of(const Place& place) const;

 private:
  const Situation& situation_;
  const ShareTree& shares_;
  double all_slots_ = 0;
  std::vector<Place> places_;
};

}  // namespace bridle::placing
