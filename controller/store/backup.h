// `bridle-controller backup` and `restore`.
#pragma once

#include <string>

#include "common/util/result.h"

namespace bridle::controller {

constexpr std::string_view kStoreName = "cluster.db";

// The controller may be running. Each returns what to tell the administrator.
Result<std::string> back_up(const std::string& state_directory, const std::string& file);
// The caller has the directory's lock.
Result<std::string> restore_backup(const std::string& state_directory, const std::string& file);

}  // namespace bridle::controller
