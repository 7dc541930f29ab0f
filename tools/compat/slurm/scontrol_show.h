#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/util/result.h"

namespace bridle::compat::slurm {

// What `scontrol show` prints for those words, such as "job 12".
Result<std::string> show_entity(std::span<const std::string> words, bool on_one_line);

// Whether a word that may be cut short, down to `least` letters, is that one.
bool abbreviates(std::string_view word, std::string_view whole, size_t least);

}  // namespace bridle::compat::slurm
