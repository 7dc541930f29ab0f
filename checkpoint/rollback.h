// Puts a job's files back as they were at its image, as their owner. Nothing is destroyed: what it replaces
// is set aside.
#pragma once

#include "checkpoint/shelf.h"

namespace bridle::checkpoint {

// Returns what to tell the owner. If a file cannot be put back it fails and has touched none, unless the
// order has `force`.
Result<std::vector<std::string>> roll_back(const Errand& errand, const Shelf::Image& image);

}  // namespace bridle::checkpoint
