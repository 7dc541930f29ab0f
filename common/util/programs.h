// Bridle's programs find one another from where they are, in a build tree as in a package.
#pragma once

#include <string>

#include "common/util/result.h"

namespace bridle {

// Where the running program is.
std::string program_directory();

// The path of another of Bridle's programs.
Result<std::string> installed_program(const char* name);

}  // namespace bridle
