#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "common/util/result.h"

// What a job takes from the command that asks for it.
namespace bridle::cli {

Result<std::string> current_directory();
std::vector<std::string> environment_for_job();
mode_t own_umask();
Result<std::string> random_token();

// Otherwise the next file opened would become a standard stream. A placeholder cannot be read or written, and
// a job finds the descriptor closed again.
void hold_closed_standard_streams();

}  // namespace bridle::cli
