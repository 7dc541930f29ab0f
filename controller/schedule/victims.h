#pragma once

#include "controller/schedule/packing.h"

namespace bridle::placing {

// Counts on the room that a running job gives up when it is preempted.
void unsettle(Board& board, size_t index);

// Preempts jobs of lower classes so that `request` fits the pool in `board.later`. Nothing if that cannot be
// done. A node's own jobs need no decision: the node preempts them when the job arrives.
std::optional<std::vector<Decision>> preempt_for(Board& board, const JobRequest& request, const Pool& pool);

}  // namespace bridle::placing
