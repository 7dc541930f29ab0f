#include "tools/bridle/option_values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <pwd.h>

#include <algorithm>

#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

Result<double> parse_choice(std::string_view text) {
  for (const auto& [word, choice] :
       {std::pair("low", 0.0), std::pair("normal", kUsualChoice), std::pair("high", 1.0)}) {
    if (same_word(text, word)) {
      return choice;
    }
  }
  return parse_number(text, 1).map_error(
      [](const Error& error) { return Error{error.message + ", nor low, normal or high"}; });
}

}  // namespace

Result<std::optional<Time>> since_option(const Invocation& invocation) {
  return parsed(invocation, "since",
                [](std::string_view text) { return parse_time(text, time_now(), Tense::kPast); });
}

std::vector<std::string> listed(const Invocation& invocation, std::string_view option) {
  std::vector<std::string> items;
  for (const auto& [name, value] : invocation.given) {
    for (const auto item : split(name == option ? std::string_view(value) : "", ", ")) {
      items.emplace_back(item);
    }
  }
  return items;
}

Result<std::vector<Cap>> listed_caps(const Invocation& invocation, std::string_view option) {
  std::vector<Cap> caps;
  for (const std::string& word : listed(invocation, option)) {
    if (word != "all" && !from_word<Cap>(word)) {
      return fail("--{}: {} is no limit; use all, or some of {}", option, quote(word),
                  fmt::join(words_of(Cap{}), ", "));
    }
    for (const std::string_view name : words_of(Cap{})) {
      if (word == "all" || word == name) {
        caps.push_back(*from_word<Cap>(name));
      }
    }
  }
  return caps;
}

std::string user_name(const std::string& typed) {
  const auto uid = to_number<uid_t>(typed);
  std::array<char, 16384> buffer{};
  passwd entry{};
  passwd* found = nullptr;
  uid ? getpwuid_r(*uid, &entry, buffer.data(), buffer.size(), &found)
      : getpwnam_r(typed.c_str(), &entry, buffer.data(), buffer.size(), &found);
  if (found == nullptr && !uid) {
    say(fmt::format("note: this node knows no user {}", quote(typed)));
  }
  return found != nullptr ? found->pw_name : uid ? std::to_string(*uid) : typed;
}

std::vector<Option> with_queue_options(std::vector<Option> own) {
  own.insert(own.end(), {{"queue", "NAME", "One of those that 'bridle queues' lists", "q"},
                         {"bank", "NAME", "The bank that it is charged to (default: your default bank)"},
                         {"priority", "low|normal|high",
                          "Or 0 to 1. It is charged from half to one and a half times as much"},
                         {"force-priority", "N", "With a permit: a fixed priority, or none"},
                         {"exempt", "LIMITS", "With a permit: the limits that it may pass, all, or none"}});
  return own;
}

Result<QueueWishes> queue_wishes(const Invocation& invocation) {
  QueueWishes wishes{.bank = invocation.value("bank"),
                     .unforce = invocation.value("force-priority") == "none",
                     .unexempt = invocation.value("exempt") == "none",
                     .queue = invocation.value("queue")};
  wishes.choice = TRY(parsed(invocation, "priority", parse_choice));
  if (!wishes.unforce) {
    wishes.forced_priority = TRY(parsed(invocation, "force-priority", [](std::string_view text) {
      return parse_number(text, kHighestPriority);
    }));
  }
  if (!wishes.unexempt) {
    wishes.exempt = TRY(listed_caps(invocation, "exempt"));
  }
  return wishes;
}

}  // namespace bridle::cli
