#pragma once

#include <span>
#include <string>

#include "common/util/result.h"

namespace bridle {

// `bridle-controller init`, `add-node` and `revoke-node`, which make a cluster's certificates and settings.

bool is_setup_verb(std::string_view word);
// `words` begin with the verb.
Status set_up(std::span<const std::string> words);
// Their lines of --help.
std::string_view setup_usage();

}  // namespace bridle
