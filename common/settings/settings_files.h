#pragma once

#include <sys/stat.h>

#include <string>
#include <vector>

#include "common/base/result.h"

// Finds and reads the files that hold settings. Errors begin with the file's name.
namespace bridle {

// `file`, unless it is missing and not `required`, and then its drop-ins in the order of their names.
Result<std::vector<std::string>> find_settings_files(const std::string& file, bool required);
Result<std::string> read_settings_file(const std::string& path);
// Settings name operators, so root must not take them from anyone else.
Status check_only_root_can_write(const std::string& path, const struct stat& status);

}  // namespace bridle
