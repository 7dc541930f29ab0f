#pragma once

#include "controller/schedule/packing.h"

// Moves running jobs from node to node.
namespace bridle::placing {

// Where the running job `index` can go now: `wanted`, or else the best other node that is not `barred`.
Result<HostIndex> find_destination(Board& board, size_t index, const std::optional<std::string>& wanted,
                                   const std::vector<bool>& barred);

// Both leave alone the jobs that were placed after `placed_by`.
std::vector<Decision> empty_draining_nodes(Board& board, Time placed_by);
// Moves smaller jobs so that `request` fits the pool in `board.later`. It moves none unless that will be
// enough.
std::vector<Decision> clear_room_for(Board& board, const JobRequest& request, const Pool& pool,
                                     Time placed_by);

}  // namespace bridle::placing
