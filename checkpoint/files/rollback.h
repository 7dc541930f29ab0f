// Puts a job's files back as they were at its image, as their owner. Nothing is destroyed: what it replaces
// is set aside.
#pragma once

#include "checkpoint/images/image_store.h"

namespace bridle::checkpoint {

// Returns what to tell the owner. If a file cannot be put back it fails and has touched none, unless the
// order has `force`.
Result<std::vector<std::string>> roll_back(const Operation& operation, const ImageStore::Image& image);

}  // namespace bridle::checkpoint
