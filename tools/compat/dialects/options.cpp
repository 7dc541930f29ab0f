#include "tools/compat/dialects/options.h"

#include <getopt.h>

#include <algorithm>
#include <deque>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::compat {
namespace {

constexpr int kFirstLongCode = 256;

// The tables in the form that getopt takes, which is what those systems read theirs with.
class Parser {
 public:
  Parser(const OptionTables& tables, Syntax syntax)
      : syntax_(syntax), letters_(syntax == Syntax::kOptionsAnywhere ? "-:" : "+:") {
    for (const auto table : tables) {
      for (const OptionRow& row : table) {
        declare(row);
      }
    }
    longs_.emplace_back();
  }

  Result<Given> parse(std::vector<std::string> words, const std::string& origin) {
    words.insert(words.begin(), "");
    std::vector<char*> argv(words.size() + 1);
    std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
    const auto next = syntax_ == Syntax::kOneDashWords ? getopt_long_only : getopt_long;
    Given given;
    optind = 0;
    for (int at = 1, code = 0; (code = next(static_cast<int>(words.size()), argv.data(), letters_.c_str(),
                                            longs_.data(), nullptr)) != -1;
         at = optind) {
      const std::string word = words.at(at).substr(0, words[at].find('='));
      if (code == 1) {
        given.operands.emplace_back(optarg);
        continue;
      }
      // Otherwise an unknown -extsched would be read as -e xtsched.
      const bool is_run_on = syntax_ == Syntax::kOneDashWords && code < kFirstLongCode && word.size() > 2 &&
                             std::isdigit(static_cast<unsigned char>(word[2])) == 0;
      if (code == '?' || is_run_on) {
        return unknown(
            word.starts_with("--") || syntax_ == Syntax::kOneDashWords ? word : fmt::format("-{:c}", optopt),
            origin);
      }
      if (code == ':') {
        return misused(fmt::format("{}{} needs a value", origin, printable(word)));
      }
      const auto& [row, name] = *std::ranges::find(declared_, code, &Declared::code)->option;
      given.uses.push_back({row, std::string(name), optarg != nullptr ? optarg : "", origin});
    }
    given.has_separator = words.at(optind - 1) == "--";
    given.operands.insert(given.operands.end(), words.begin() + optind, words.end());
    return given;
  }

 private:
  struct Declared {
    int code = 0;
    std::optional<std::pair<const OptionRow*, std::string_view>> option;
  };

  void declare(const OptionRow& row) {
    const int arguments = row.arity() == Arity::kNone       ? no_argument
                          : row.arity() == Arity::kRequired ? required_argument
                                                            : optional_argument;
    // Names with one code are not ambiguous when they are cut short.
    const int code = kFirstLongCode + static_cast<int>(longs_.size());
    for (const std::string_view name : split(row.names)) {
      if (name.size() == 2) {
        letters_.append(1, name[1]).append(arguments, ':');
      } else {
        longs_.push_back({names_.emplace_back(name.substr(name.find_first_not_of('-'))).c_str(), arguments,
                          nullptr, code});
      }
      declared_.push_back({name.size() == 2 ? name[1] : code, {{&row, name}}});
    }
  }

  [[nodiscard]] Failure unknown(const std::string& word, const std::string& origin) const {
    std::vector<std::string_view> names(declared_.size());
    std::ranges::transform(declared_, names.begin(),
                           [](const Declared& each) { return each.option->second; });
    if (std::ranges::count(names, word) > 0) {
      return misused(fmt::format("{}{} takes no value", origin, word));
    }
    return misused(
        fmt::format("{}there is no option {}{}", origin, printable(word),
                    word.size() > 2 ? fmt::format("; did you mean {}?", nearest_word(word, names)) : ""));
  }

  Syntax syntax_;
  std::string letters_;
  std::deque<std::string> names_;
  std::vector<option> longs_;
  std::vector<Declared> declared_;
};

}  // namespace

bool OptionRow::is(std::string_view name) const { return std::ranges::count(split(names), name) > 0; }

Arity OptionRow::arity() const {
  return value_name.empty()             ? Arity::kNone
         : value_name.starts_with("[=") ? Arity::kOptional
                                        : Arity::kRequired;
}

std::optional<std::string> Given::value(std::string_view name) const {
  const auto last =
      std::find_if(uses.rbegin(), uses.rend(), [&](const Use& use) { return use.row->is(name); });
  return last == uses.rend() ? std::nullopt : std::optional(last->value);
}

std::vector<std::string> Given::list(std::string_view name) const {
  const std::string text = value(name).value_or("");
  const auto items = split(text, ",");
  return {items.begin(), items.end()};
}

std::vector<std::string> Given::all(std::string_view name) const {
  std::vector<std::string> values;
  for (const Use& use : uses) {
    if (use.row->is(name)) {
      values.push_back(use.value);
    }
  }
  return values;
}

Failure misused(std::string message) { return Failure(Error{std::move(message), EINVAL}); }

Result<Given> parse_options(const OptionTables& tables, Syntax syntax, std::span<const std::string> words,
                            const std::string& origin) {
  return Parser(tables, syntax).parse({words.begin(), words.end()}, origin);
}

std::vector<Use> uses_in_environment(const OptionTables& tables, std::string_view variables) {
  std::vector<Use> uses;
  for (const std::string_view pair : split(variables)) {
    const std::string variable(pair.substr(0, pair.find('=')));
    const std::string name(pair.substr(variable.size() + 1));
    const char* value = std::getenv(variable.c_str());
    for (const auto table : value != nullptr && *value != '\0' ? tables : OptionTables()) {
      if (const auto row = std::ranges::find_if(table, [&](const OptionRow& each) { return each.is(name); });
          row != table.end()) {
        const bool is_switch =
            row->arity() != Arity::kRequired && (same_word(value, "yes") || same_word(value, "1"));
        if (row->arity() != Arity::kNone || !(same_word(value, "no") || same_word(value, "0"))) {
          uses.push_back({&*row, name, is_switch ? "" : value, fmt::format("${}: ", variable)});
        }
      }
    }
  }
  return uses;
}

Result<std::vector<std::string>> notices_for(std::span<const Use> uses) {
  std::vector<std::string> notices;
  for (const Use& use : uses) {
    if (use.row->treatment == Treatment::kRefused) {
      return misused(fmt::format("{}{} is not supported: {}", use.origin, use.name, use.row->note));
    }
    if (use.row->treatment == Treatment::kAccepted) {
      notices.push_back(fmt::format("{}{} has no effect: {}", use.origin, use.name, use.row->note));
    }
  }
  return notices;
}

}  // namespace bridle::compat
