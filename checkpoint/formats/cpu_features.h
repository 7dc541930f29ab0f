#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/util/result.h"

namespace bridle::checkpoint {

// The instructions that a program may have found this CPU to have, and gone on to use.
std::vector<std::string> cpu_features();

Status check_cpu_has(std::span<const std::string> features);

// Whether the kernel, on this CPU, can track the pages that a process changes.
bool has_soft_dirty();

}  // namespace bridle::checkpoint
