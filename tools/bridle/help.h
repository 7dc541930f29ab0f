#pragma once

#include <string>

#include "tools/bridle/command.h"

namespace bridle::cli {

// "bridle kill [OPTIONS] ID..."
std::string synopsis(const Command& command);
std::string command_help(const Command& command);
std::string general_help();

}  // namespace bridle::cli
