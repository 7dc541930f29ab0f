#pragma once

#include <string>

#include "common/base/result.h"
#include "enforce/policy/settings.h"

namespace bridle {

// Reads `file`, and then the drop-ins beside it (bridled.d/*.toml for bridled.toml) in the order of their
// names. A later key replaces an earlier one; [[limits]] accumulate. `file` may be missing unless `required`.
// The error has one line for each mistake: "FILE:LINE: what is wrong; what would be right".
Result<Settings> load_settings(const std::string& file, bool required);

}  // namespace bridle
