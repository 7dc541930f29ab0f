#pragma once

#include "common/config/keys.h"
#include "enforce/policy/settings.h"

// The tables and keys of bridled.toml.
namespace bridle {

using SettingsKey = SchemaKey<Settings>;
using SettingsTable = SchemaTable<Settings>;

std::vector<SettingsTable> settings_schema();
std::vector<SettingsTable> guard_tables();

}  // namespace bridle
