#pragma once

#include <string>
#include <vector>

#include "common/util/result.h"

namespace bridle::cli {

// A script for `bridle submit`.
struct Script {
  struct Directive {
    size_t line = 0;
    std::vector<std::string> words;
  };

  std::string text;  // with a #! line, no byte-order mark, and Unix line ends
  std::vector<Directive> directives;
};

// "-" is standard input.
Result<Script> read_script(const std::string& path);

}  // namespace bridle::cli
