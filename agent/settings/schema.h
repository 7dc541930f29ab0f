#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "agent/settings/document.h"
#include "enforce/policy/settings.h"

// The tables and keys of bridled.toml.
namespace bridle {

struct SettingsKey {
  std::string name;
  std::function<Status(const TomlValue&, Settings&)> read;
  // Why a key that people will try is not allowed. Such a key has no `read`.
  std::string_view refusal;
};

struct SettingsTable {
  std::string_view name;
  std::vector<SettingsKey> keys;
  // For a table that may repeat, as [[name]]: makes the element that its keys then fill.
  void (*append)(Settings&) = nullptr;
  // For a table whose presence turns a rule on.
  void (*turn_on)(Settings&) = nullptr;
  // Whether its keys agree, once all files have been read. `given` are those that some file set.
  Status (*check)(const Settings&, const std::set<std::string>& given) = nullptr;
};

std::vector<SettingsTable> settings_schema();

}  // namespace bridle
