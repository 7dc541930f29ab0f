// CLI11, with errors as values.
#pragma once

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <span>

#include "common/util/result.h"
#include "common/util/text.h"

namespace bridle {

// The caller deals with --help.
inline Status parse_words(CLI::App& parser, std::span<const std::string> words) try {
  parser.set_help_flag();
  parser.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  return {};
} catch (const CLI::ParseError& error) {
  return fail("{}", printable(error.what()));
}

}  // namespace bridle
