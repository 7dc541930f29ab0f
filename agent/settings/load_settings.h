#pragma once

#include "common/config/loaded.h"
#include "enforce/policy/settings.h"

namespace bridle {

// A later key replaces an earlier one; [[limits]] accumulate.
Loaded<Settings> parse_settings(SettingsTexts files);
// Reads the main file and the drop-ins beside it (bridled.d/*.toml for bridled.toml), and sees that the
// cluster's certificates are there.
Loaded<Settings> load_settings(const SettingsSource& source);

// What is safe to use of settings that have a mistake, for an agent that only sees its live jobs to their
// end.
Settings salvage(Settings partial);

}  // namespace bridle
