#pragma once

#include <span>
#include <string>

#include "common/util/result.h"

namespace bridle::simulator {

std::string_view simulate_usage();
// `words` follow the verb.
Status simulate(std::span<const std::string> words);

}  // namespace bridle::simulator
