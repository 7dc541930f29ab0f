// The texts of --warn and --resume.
#pragma once

#include "common/model/sharing.h"
#include "common/util/result.h"

namespace bridle {

Result<Warning> parse_warning(std::string_view text);
Status check_warning(const Warning& warning);
std::string format_warning(const Warning& warning);

// It becomes the name of a directory.
Status check_key(std::string_view key);

}  // namespace bridle
