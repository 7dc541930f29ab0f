#pragma once

#include <span>

#include "tools/compat/dialects/options.h"

// Each of another system's commands describes itself in plain data.
namespace bridle::compat {

struct Program {
  std::string_view name;
  std::string_view operands;
  std::string_view summary;
  OptionTables options;
  Syntax syntax = Syntax::kOptionsAnywhere;
  std::string_view variables;  // that stand for options, as `uses_in_environment` takes them
  Result<int> (*action)(const Given& given) = nullptr;
  bool applies_options = false;  // to a draft, and so gives their notices itself
  int misuse_status = 1;
  std::string (*fields)() = nullptr;  // that its formats may name
};

// On standard error, after the name by which this program was started.
void remark(std::string_view message);
void complain(std::string_view message);

}  // namespace bridle::compat
