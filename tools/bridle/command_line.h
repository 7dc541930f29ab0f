#pragma once

#include <span>
#include <string>
#include <variant>

#include "tools/bridle/command.h"

namespace bridle::cli {

struct Call {
  Command command;
  Invocation invocation;
};

// `words` is without the program's name. The text is that of --help or --version.
Result<std::variant<Call, std::string>> parse_command_line(std::span<const std::string> words);

}  // namespace bridle::cli
