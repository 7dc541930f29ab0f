#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/util/result.h"

// The options of other systems' commands and directives, as tables. Reading, help and the manual follow them.
namespace bridle::compat {

struct Draft;

enum class Arity { kNone, kRequired, kOptional };

enum class Treatment {
  kTranslated,
  kAccepted,  // it has no effect, and is named on standard error
  kRefused
};

struct OptionRow {
  std::string_view names;       // "-t --time"
  std::string_view value_name;  // empty for a flag; in brackets if it may be left out
  std::string_view note;        // what it becomes, or why it does not
  // Null for one that is only looked up by its name.
  Status (*apply)(Draft& draft, const std::string& value) = nullptr;
  Treatment treatment = Treatment::kTranslated;

  [[nodiscard]] bool is(std::string_view name) const;
  [[nodiscard]] Arity arity() const;
};

constexpr OptionRow accepted(std::string_view names, std::string_view value_name, std::string_view why) {
  return {names, value_name, why, nullptr, Treatment::kAccepted};
}

constexpr OptionRow refused(std::string_view names, std::string_view value_name, std::string_view why) {
  return {names, value_name, why, nullptr, Treatment::kRefused};
}

// A command's options are those of several tables, some of which it shares with others.
using OptionTables = std::vector<std::span<const OptionRow>>;

enum class Syntax {
  kOptionsAnywhere,
  kOptionsFirst,  // the first operand ends them
  kOneDashWords,  // likewise, and a long name has one dash
};

struct Use {
  const OptionRow* row = nullptr;
  std::string name;  // as it was written
  std::string value;
  std::string origin;  // "job.sh:3: ", or empty for the command line
};

struct Given {
  std::vector<Use> uses;
  std::vector<std::string> operands;
  bool has_separator = false;  // "--" came before them

  // By any of the option's names. The last use counts.
  [[nodiscard]] std::optional<std::string> value(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return value(name).has_value(); }
  // The items between its commas.
  [[nodiscard]] std::vector<std::string> list(std::string_view name) const;
  // The same, of all its uses.
  [[nodiscard]] std::vector<std::string> all(std::string_view name) const;
};

// An error that the options themselves have caused has the code EINVAL.
Failure misused(std::string message);

Result<Given> parse_options(const OptionTables& tables, Syntax syntax, std::span<const std::string> words,
                            const std::string& origin = "");

// `variables` is like "SBATCH_ACCOUNT=--account SBATCH_TIMELIMIT=--time".
std::vector<Use> uses_in_environment(const OptionTables& tables, std::string_view variables);

// Fails for one that is refused, and otherwise gives a notice for each that has no effect.
Result<std::vector<std::string>> notices_for(std::span<const Use> uses);

}  // namespace bridle::compat
