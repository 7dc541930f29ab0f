#pragma once

#include "tools/compat/dialects/draft.h"

// The parts of a draft that depend on the cluster.
namespace bridle::compat {

// Turns its shape into nodes, and slots, memory and GPUs on each.
Status settle_placement(Draft& draft);

// Has it wait for its owner's other jobs of its name, if it is to.
Status follow_namesakes(Draft& draft);

// In blocks that are as even as can be, the larger ones first.
std::vector<int64_t> spread_evenly(int64_t tasks, int64_t nodes);

constexpr int64_t divide_up(int64_t amount, int64_t among) { return (amount + among - 1) / among; }

}  // namespace bridle::compat
