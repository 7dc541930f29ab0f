#include "tools/bridle/command_line.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "common/util/text.h"
#include "tools/bridle/help.h"

namespace bridle::cli {
namespace {

using Parsed = std::variant<Call, std::string>;

struct Words {
  bool help = false;
  std::vector<std::pair<Option, std::string>> options;
  std::vector<std::string> rest;  // operands, the first "--" and unknown options, in their order
};

bool looks_like_option(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && std::isdigit(static_cast<unsigned char>(word[1])) == 0;
}

Failure lacks_value(const Option& option) {
  return fail("--{0} needs a value, as in --{0} {1}", option.name, option.value_name);
}

const Option* find_option(std::span<const Option> options, std::string_view word) {
  const auto found = std::find_if(options.begin(), options.end(), [&](const Option& option) {
    return word.starts_with("--") && word.substr(2) == option.name;
  });
  return found == options.end() ? nullptr : &*found;
}

CLI::Option* declare(CLI::App& parser, const Option& option) {
  const std::string names = option.letter.empty() ? fmt::format("--{}", option.name)
                                                  : fmt::format("-{},--{}", option.letter, option.name);
  return option.value_name.empty() ? parser.add_flag(names)->disable_flag_override()
                                   : parser.add_option(names)->take_all();
}

Result<Words> sort_words(const Command& command, std::span<const Option> options,
                         std::span<const std::string> words) try {
  CLI::App parser;
  parser.allow_extras()->prefix_command(command.operands_are_a_command);
  std::vector<const CLI::Option*> declared;
  for (const Option& option : options) {
    declared.push_back(declare(parser, option));
  }
  parser.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  Words sorted{.rest = parser.remaining()};
  for (size_t index = 0; index < options.size(); ++index) {
    for (const std::string& value : declared[index]->results()) {
      sorted.options.emplace_back(options[index], value);
    }
  }
  return sorted;
} catch (const CLI::CallForHelp&) {
  return Words{.help = true};
} catch (const CLI::Error& error) {
  if (const Option* last = find_option(options, words.back()); last != nullptr && !last->value_name.empty()) {
    return lacks_value(*last);
  }
  for (const std::string_view word : words) {
    const Option* flag = find_option(options, word.substr(0, word.find('=')));
    if (flag != nullptr && flag->value_name.empty() && word.find('=') != std::string_view::npos) {
      return fail("--{} takes no value; give it alone, or leave it out", flag->name);
    }
  }
  return fail("{}; see 'bridle {} --help'", error.what(), command.name);
}

// By edits alone, --memory would be nearer to --report than to --mem.
std::string_view likeliest(std::string_view word, const std::vector<std::string_view>& names) {
  std::vector<std::string_view> related = names;
  std::erase_if(related, [&](std::string_view name) {
    return word.find(name) == std::string_view::npos && name.find(word) == std::string_view::npos;
  });
  return nearest_word(word, related.empty() ? names : related);
}

Failure unknown_option(const Command& command, std::span<const Option> options, std::string_view word) {
  if (options.empty()) {
    return fail("unexpected '{}'; usage: {}{}", word, synopsis(command),
                command.details.empty() ? "" : fmt::format(" ({})", command.details));
  }
  word = word.substr(0, word.find('='));
  const std::string_view name = word.substr(std::min(word.find_first_not_of('-'), word.size()));
  std::vector<std::string_view> names{"help"};
  for (const Option& option : options) {
    names.push_back(option.name);
  }
  const bool belongs_elsewhere = std::ranges::any_of(
      commands(), [&](const Command& other) { return find_option(options_of(other), word) != nullptr; });
  if (belongs_elsewhere || name.size() < 2) {
    return fail("'{0}' does not take {1}; 'bridle {0} --help' lists what it does take", command.name, word);
  }
  std::string_view meant = likeliest(name, names);
  for (const auto& [slurms, ours] : {std::pair("time", "wall-time"),
                                     {"partition", "queue"},
                                     {"account", "bank"},
                                     {"dependency", "after"}}) {
    meant = name == slurms && std::ranges::count(names, ours) > 0 ? ours : meant;
  }
  return fail("'{0}' has no option {1}; did you mean --{2}? See 'bridle {0} --help'", command.name, word,
              meant);
}

Result<std::vector<std::string>> take_operands(const Command& command, std::span<const Option> options,
                                               const std::vector<std::string>& rest) {
  std::vector<std::string> operands;
  bool options_ended = false;
  for (const std::string& word : rest) {
    if (!options_ended && word == "--") {
      options_ended = true;
    } else if (!options_ended && looks_like_option(word)) {
      return unknown_option(command, options, word);
    } else {
      operands.push_back(word);
      options_ended = options_ended || command.operands_are_a_command;
    }
  }
  return operands;
}

// CLI11 takes the next word for a missing value, whatever that word is. After `--output=$UNSET` it would be
// the job's program, which would then be emptied.
Status check_values(std::span<const Option> options, std::span<const std::string> own_words,
                    const Words& sorted) {
  for (const std::string_view word : own_words) {
    const Option* option =
        word.ends_with('=') ? find_option(options, word.substr(0, word.size() - 1)) : nullptr;
    if (option != nullptr && !option->value_name.empty()) {
      return lacks_value(*option);
    }
  }
  for (const auto& [option, value] : sorted.options) {
    if (value.empty() || value == "--" || find_option(options, value) != nullptr) {
      return lacks_value(option);
    }
  }
  return {};
}

Status check_count(const Command& command, const std::vector<std::string>& operands) {
  if (operands.size() < command.min_operands) {
    return fail("'{}' needs {}; usage: {}", command.name,
                command.operands_are_a_command ? "a command to run" : command.operands, synopsis(command));
  }
  if (operands.size() > command.max_operands) {
    return fail("unexpected '{}'; usage: {}", operands[command.max_operands], synopsis(command));
  }
  return {};
}

Status apply(const Option& option, const std::string& value, Invocation& invocation) {
  invocation.values[option.name] = value;
  invocation.given.emplace_back(option.name, value);
  for (const JobOption& job_option : job_options()) {
    if (job_option.name != option.name) {
      continue;
    }
    if (const Status applied = job_option.apply(invocation.job, value); !applied) {
      return fail("--{}: {}", option.name, applied.error().message);
    }
  }
  return {};
}

Result<Parsed> parse_verb(const Command& command, std::span<const std::string> words) {
  const std::vector<Option> options = options_of(command);
  const Words sorted = TRY(sort_words(command, options, words));
  if (sorted.help) {
    return command_help(command);
  }
  Invocation invocation;
  invocation.operands = TRY(take_operands(command, options, sorted.rest));
  const size_t foreign = command.operands_are_a_command ? invocation.operands.size() : 0;
  invocation.has_separator = foreign < words.size() && words[words.size() - foreign - 1] == "--";
  TRY(check_values(options, words.first(words.size() - foreign), sorted));
  for (const auto& [option, value] : sorted.options) {
    TRY(apply(option, value, invocation));
  }
  TRY(check_count(command, invocation.operands));
  return Call{command, std::move(invocation)};
}

Result<Command> find_command(std::string_view name) {
  std::vector<std::string_view> names;
  for (Command& command : commands()) {
    if (command.name == name) {
      return std::move(command);
    }
    if (!command.summary.empty()) {
      names.push_back(command.name);
    }
  }
  if (looks_like_option(name)) {
    return fail("{} must follow a command, as in 'bridle run [OPTIONS] -- CMD'; see 'bridle --help'", name);
  }
  return fail("there is no command '{}'; did you mean '{}'? See 'bridle --help'", name,
              likeliest(name, names));
}

}  // namespace

Result<Parsed> parse_command_line(std::span<const std::string> words) {
  if (words.empty()) {
    return fail("name a command, as in 'bridle run --mem 1G -- CMD'; 'bridle --help' lists them all");
  }
  const std::string& first = words.front();
  if (first == "--version" || first == "-V") {
    return "bridle " BRIDLE_VERSION "\n";
  }
  if (first == "--help" || first == "-h" || first == "help") {
    return words.size() == 1 ? general_help() : command_help(TRY(find_command(words[1])));
  }
  return parse_verb(TRY(find_command(first)), words.subspan(1));
}

}  // namespace bridle::cli
