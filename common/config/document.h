#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/util/result.h"

// A TOML file as plain data. No other code includes the parser.
namespace bridle {

struct TomlValue {
  // kOther is a date, or something nested more deeply than any setting is.
  enum class Kind { kText, kNumber, kBoolean, kList, kTable, kOther };

  std::string key;  // empty in a list
  size_t line = 0;
  Kind kind = Kind::kOther;
  std::string text;                 // of a text, a number or a boolean
  std::vector<TomlValue> children;  // in the order of the file
};

// The file's top-level table. The error is "FILE:LINE: what is wrong; what would be right".
Result<TomlValue> parse_document(const std::string& path, std::string_view text);

}  // namespace bridle
