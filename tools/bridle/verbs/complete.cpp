#include <algorithm>
#include <csignal>

#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/bridle/command.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

constexpr Duration kAgentTimeout = std::chrono::milliseconds(500);

// Of the words that `add` is given, those that continue the one being typed.
class Candidates {
 public:
  explicit Candidates(std::string_view typed) : typed_(typed) {}

  void add(std::string_view word, std::string_view description = "") {
    if (word.starts_with(typed_)) {
      text_ += fmt::format("{}\t{}\n", printable(word), printable(description));
    }
  }
  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  std::string_view typed_;
  std::string text_ = "words\n";
};

void add_jobs(Candidates& candidates, bool with_ended) {
  constexpr auto kLately = std::chrono::hours(24);
  for (const bool cluster : {false, true}) {
    auto reply = Client().ask_once(ListRequest{.all = with_ended,
                                               .cluster = cluster,
                                               .since = time_now() - kLately,
                                               .without_parts = true,
                                               .without_events = true},
                                   kAgentTimeout);
    JobList* list = reply ? std::get_if<JobList>(&*reply) : nullptr;
    for (const JobRecord& record :
         list != nullptr && list->unpack() ? std::span(list->records) : std::span<JobRecord>()) {
      if (!record.part_of) {
        candidates.add(record.id.text, record.name.value_or(record.command.empty() ? "" : record.command[0]));
      }
    }
  }
}

std::string complete_value(const Command& command, std::string_view value_name, std::string_view typed) {
  if (value_name == "FILE" || value_name == "PATH") {
    return "files\n";
  }
  if (value_name == "DIR") {
    return "directories\n";
  }
  Candidates candidates(typed);
  if (value_name == "ID" || value_name == "ID...") {
    add_jobs(candidates, command.name == "show" || command.name == "why");
  } else if (value_name == "SIG") {
    for (int signal = SIGHUP; signal <= SIGSYS; ++signal) {
      candidates.add(format_signal(signal).substr(std::string_view("SIG").size()));
    }
  } else if (value_name.find('|') != std::string_view::npos) {
    for (const std::string_view choice : split(value_name, "|")) {
      candidates.add(choice);
    }
  }
  return candidates.text();
}

const Option* option_with_value(const std::vector<Option>& options, std::string_view word) {
  const auto found = std::find_if(options.begin(), options.end(), [&](const Option& option) {
    return !option.value_name.empty() &&
           (word == fmt::format("--{}", option.name) ||
            (!option.letter.empty() && word == fmt::format("-{}", option.letter)));
  });
  return found == options.end() ? nullptr : &*found;
}

std::string complete_operand(const Command& command, size_t position, std::string_view typed) {
  const auto names = split(command.operands);
  const bool is_expected = position < command.max_operands;
  return complete_value(command, is_expected ? names.at(std::min(position, names.size() - 1)) : "", typed);
}

// `words` begins with the verb.
std::string complete_arguments(const Command& command, std::span<const std::string> words) {
  const std::vector<Option> options = options_of(command);
  const Option* pending = nullptr;
  size_t operands = 0;
  for (size_t index = 1; index < words.size(); ++index) {
    const std::string& word = words[index];
    const bool is_last = index + 1 == words.size();
    if (pending != nullptr) {
      // Bash splits --mem=1G into three words.
      if (is_last) {
        return complete_value(command, pending->value_name, word == "=" ? "" : word);
      }
      pending = word == "=" ? pending : nullptr;
    } else if (word == "=" || word == ":") {
      ++index;
    } else if (command.operands_are_a_command && (!word.starts_with('-') || (word == "--" && !is_last))) {
      return fmt::format("command {}\n", word == "--" ? index + 2 : index + 1);
    } else if (word.starts_with('-')) {
      pending = option_with_value(options, word);
    } else if (is_last) {
      return complete_operand(command, operands, word);
    } else {
      ++operands;
    }
  }
  Candidates candidates(words.back());
  for (const Option& option : options) {
    candidates.add(fmt::format("--{}", option.name), option.help);
  }
  candidates.add("--help", "Print help");
  return candidates.text();
}

// The operands are the words after "bridle", up to the one being typed. The first line of the answer is
// "files", "directories", "command N" (another program's command line starts at word N), or "words", which
// lines of WORD<tab>DESCRIPTION follow.
Result<int> complete(const Invocation& invocation) {
  const std::vector<std::string>& words = invocation.operands;
  Candidates verbs(words.back());
  for (const Command& command : commands()) {
    if (command.summary.empty()) {
      continue;
    }
    if (words.size() > 1 && words.front() == command.name) {
      return print(complete_arguments(command, words));
    }
    if (words.size() == 1 || words.front() == "help") {
      verbs.add(command.name, command.summary);
    }
  }
  if (words.size() == 1 && words.back().starts_with('-')) {
    verbs.add("--help", "Print help");
    verbs.add("--version", "Print the version");
  }
  return print(verbs.text());
}

}  // namespace

Command complete_command() {
  return {.name = "complete",
          .operands = "WORD...",
          .min_operands = 1,
          .max_operands = kAnyNumber,
          .operands_are_a_command = true,
          .action = complete};
}

}  // namespace bridle::cli
