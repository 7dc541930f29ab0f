#pragma once

#include "controller/schedule/board.h"

namespace bridle::placing {

// Warns the jobs that would run into a reservation, and preempts them in time for it.
std::vector<Decision> clear_reserved_nodes(Board& board);

}  // namespace bridle::placing
