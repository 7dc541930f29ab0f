#pragma once

#include <string>
#include <vector>

#include "common/util/result.h"

// A batch script, and the lines of options at its top.
namespace bridle::compat {

struct Script {
  std::string path;  // as it was given; "-" for standard input
  std::string text;  // with no byte-order mark, and Unix line ends

  // With a #! line, which names that shell if the script has none.
  [[nodiscard]] std::string runnable_text(std::string_view shell = "/bin/bash") const;
};

Result<Script> read_script(const std::string& path);

// How one system finds and splits its directives.
struct DirectiveRules {
  std::string_view prefix;  // "#SBATCH"
  bool may_be_indented = false;
  bool has_escapes = false;   // a backslash quotes the next letter, and any other # begins a comment
  bool may_continue = false;  // on the next line, after a backslash
};

struct Directive {
  std::string origin;  // "job.sh:3: "
  std::vector<std::string> words;
};

struct Directives {
  std::vector<Directive> read;
  std::vector<std::string> passed_over;  // why, for each that is indented or follows a command
};

Result<Directives> directives_in(const Script& script, const DirectiveRules& rules);

// As a shell would split it, with quotes and comments but no expansion.
Result<std::vector<std::string>> split_words(std::string_view text, bool has_escapes);

}  // namespace bridle::compat
