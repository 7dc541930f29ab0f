#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <vector>

#include "common/util/result.h"

// Finds and reads the files that hold settings. Errors begin with the file's name.
namespace bridle {

struct SettingsSource {
  std::string file;
  bool required = true;  // otherwise only its drop-ins need be there
};

struct SettingsText {
  std::string path;
  Result<std::string> text;
};
using SettingsTexts = std::vector<SettingsText>;

// The main file, and then its drop-ins in the order of their names.
SettingsTexts read_settings_files(const SettingsSource& source);

// A daemon keeps a copy of the last settings that had no mistake, to start with when the site's have one.
// Keeping it waits for the disk, unless the copy is the same already.
Status keep_last_good(const SettingsTexts& files, const std::string& state_directory);
std::optional<SettingsTexts> read_last_good(const std::string& state_directory);

// Settings name operators, so root must not take them from anyone else.
Status check_only_root_can_write(const std::string& path, const struct stat& status);

}  // namespace bridle
