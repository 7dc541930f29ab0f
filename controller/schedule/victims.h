#pragma once

#include "controller/schedule/packing.h"

namespace bridle::placing {

// Counts on the room that a running job gives up when it is preempted.
void unsettle(Board& board, size_t index);

// Preempts jobs of lower classes so that `claim` fits the pool in `board.later`: the lowest class first, and
// then the latest to arrive. None is preempted in vain, so there are none if all of them would not be enough.
std::vector<Decision> preempt_for(Board& board, const Claim& claim, const Pool& pool);

}  // namespace bridle::placing
