#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

#include "common/text/file_patterns.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/compat/dialects/environments.h"
#include "tools/compat/dialects/slurm.h"

namespace bridle::compat::slurm {
namespace {

using namespace std::chrono_literals;

// "+90", "-2hours"
std::optional<Duration> parse_offset(std::string_view text) {
  const size_t end = std::min(text.find_first_not_of("0123456789", 1), text.size());
  const auto count = to_number<uint32_t>(text.substr(1, end - 1));
  const std::string_view word = trim(text.substr(end));
  const auto units = std::to_array<std::pair<std::string_view, Duration>>(
      {{"seconds", 1s}, {"minutes", 1min}, {"hours", 1h}, {"days", 24h}, {"weeks", 168h}});
  for (const auto& [name, unit] : units) {
    if (count && *count <= kLongestDuration / unit && same_word(word, name.substr(0, word.size()))) {
      return (text.starts_with('-') ? -unit : unit) * *count;
    }
  }
  return std::nullopt;
}

}  // namespace

Result<Duration> parse_time_limit(std::string_view text) {
  if (same_word(text, "unlimited") || same_word(text, "infinite") || text == "-1") {
    return Duration(0);
  }
  const size_t dash = text.find('-');
  const std::string_view clock = text.substr(dash + 1);
  const auto days = dash == std::string_view::npos ? 0 : to_number<uint16_t>(text.substr(0, dash));
  const auto colons = std::ranges::count(clock, ':');
  const Duration last_unit = dash == std::string_view::npos ? (colons == 0 ? Duration(1min) : 1s)
                             : colons == 0                  ? Duration(1h)
                             : colons == 1                  ? Duration(1min)
                                                            : 1s;
  const auto rest = parse_clock(clock, last_unit, 3, "");
  if (!days || !rest) {
    return fail("{} is not a time such as 90 (minutes), 1:30:00 or 2-12:00:00", quote(text));
  }
  // Slurm has only whole minutes, and a job may have come to need the rest of its last one.
  const Duration limit = *days * 24h + *rest;
  return limit < 1min ? limit : std::chrono::ceil<std::chrono::minutes>(limit);
}

Result<Time> parse_date(const std::string& text, Tense tense) {
  const auto hours = std::to_array<std::pair<std::string_view, const char*>>({{"midnight", "00:00"},
                                                                              {"elevenses", "11:00"},
                                                                              {"noon", "12:00"},
                                                                              {"fika", "15:00"},
                                                                              {"teatime", "16:00"}});
  const auto* const named =
      std::ranges::find_if(hours, [&](const auto& hour) { return same_word(hour.first, text); });
  std::optional<Time> time;
  if (same_word(text, "today") || same_word(text, "tomorrow")) {
    time = parse_moment("00:00", {"%H:%M"}, Tense::kPast).value_or(Time()) +
           (same_word(text, "today") ? 0h : 24h);
  } else if (same_word(text, "now")) {
    time = time_now();
  } else if (same_word(text.substr(0, 4), "now+") || same_word(text.substr(0, 4), "now-")) {
    const auto offset = parse_offset(std::string_view(text).substr(3));
    time = offset ? std::optional(time_now() + *offset) : std::nullopt;
  } else {
    time = parse_moment(named != hours.end() ? named->second : text,
                        {"%H:%M:%S",
                         "%H:%M",
                         "%I:%M %p",
                         "%I:%M:%S %p",
                         "%Y-%m-%dT%H:%M:%S",
                         "%Y-%m-%dT%H:%M",
                         "%Y-%m-%d-%H:%M:%S",
                         "%Y-%m-%d-%H:%M",
                         "%Y-%m-%d %H:%M:%S",
                         "%Y-%m-%d %H:%M",
                         "%Y-%m-%d",
                         "%m/%d/%y-%H:%M:%S",
                         "%m/%d/%y-%H:%M",
                         "%m/%d-%H:%M:%S",
                         "%m/%d-%H:%M",
                         "%m/%d/%y",
                         "%m/%d",
                         "%m.%d.%y",
                         "%m.%d",
                         "%m%d",
                         "%m%d%y"},
                        tense);
  }
  return time ? Result<Time>(*time)
              : fail("{} is not a time such as 16:00, now+2hours or 2031-05-04T16:00", quote(text));
}

Result<Bytes> parse_size(std::string_view text) { return parse_memory(text, mebibytes(1)); }

Result<bool> parse_dependencies(std::string_view text, std::vector<Dependency>& after) {
  const auto kinds = std::to_array<std::pair<std::string_view, After>>({{"afterok", After::kOk},
                                                                        {"afternotok", After::kFail},
                                                                        {"afterany", After::kAny},
                                                                        {"after", After::kStart},
                                                                        {"aftercorr", After::kEach}});
  if (text.find_first_of("?+") != std::string_view::npos) {
    return fail(
        "a job waits for all of its dependencies and no longer, so it can have neither ? nor +; --begin "
        "gives a time");
  }
  bool is_singleton = false;
  After kind = After::kAny;
  for (const std::string_view item : split(text, ",")) {
    auto ids = split(item, ":");
    const auto* const named = std::ranges::find_if(
        kinds, [&](const auto& each) { return !ids.empty() && same_word(each.first, ids.front()); });
    if (same_word(item, "singleton")) {
      is_singleton = true;
      continue;
    }
    if (named != kinds.end() && ids.size() > 1) {
      kind = named->second;
      ids.erase(ids.begin());
    } else if (ids.size() != 1 || named != kinds.end()) {
      return fail(
          "{} is not like afterok:12; the kinds are after, afterok, afternotok, afterany, aftercorr and "
          "singleton",
          quote(item));
    }
    for (const std::string_view id : ids) {
      TRY(add_dependency(after, kind, id));
    }
  }
  return is_singleton;
}

Result<double> parse_nice(std::string_view text) {
  constexpr double kLowest = 10'000;
  const auto nice = to_number<int>(text.empty() ? "100" : text);
  return nice ? Result<double>(kUsualChoice * (1 - std::clamp(*nice / kLowest, -1.0, 1.0)))
              : fail("{} is not a number", quote(text));
}

std::string format_counts(const std::vector<int64_t>& counts) {
  std::vector<std::string> runs;
  for (auto first = counts.begin(); first != counts.end();) {
    const auto end = std::find_if(first, counts.end(), [&](int64_t count) { return count != *first; });
    runs.push_back(end - first > 1 ? fmt::format("{}(x{})", *first, end - first) : std::to_string(*first));
    first = end;
  }
  return fmt::format("{}", fmt::join(runs, ","));
}

std::string file_pattern(std::string_view text, bool is_array, const std::map<char, std::string>& step) {
  constexpr size_t kWidest = 9;
  std::string pattern;
  // A backslash turns all patterns off.
  if (text.find('\\') != std::string_view::npos) {
    std::ranges::remove_copy(text, std::back_inserter(pattern), '\\');
    return escape_patterns(pattern);
  }
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t end =
        text[at] == '%' ? text.find_first_not_of("0123456789", at + 1) : std::string_view::npos;
    const char letter = end == std::string_view::npos ? '\0' : text[end];
    const size_t width =
        letter == '\0'
            ? 1
            : std::clamp<size_t>(to_number(text.substr(at + 1, end - at - 1)).value_or(1), 1, kWidest);
    const std::string padded = width > 1 ? fmt::format("%{}", width) : "%";
    if (step.contains(letter)) {
      pattern += fmt::format("{:0>{}}", escape_patterns(step.at(letter)), width);
    } else if (letter == 'j' || letter == 'J' || letter == 'A') {
      pattern += padded + (letter == 'A' ? "{number}" : "{serial}") +
                 (letter == 'J' && step.at('s') != "batch" ? "." + step.at('s') : "");
    } else if (letter == 'a') {
      pattern += is_array ? padded + "a" : "4294967294";
    } else if (letter == 'x' || letter == 'u' || letter == 'N' || letter == '%') {
      pattern += {'%', letter};
    } else {
      pattern += escape_patterns(text.substr(at, 1));
      continue;
    }
    at = end;
  }
  return pattern;
}

Result<std::vector<std::string>> exported_environment(std::vector<std::string> own, std::string_view list,
                                                      bool logs_in) {
  const auto items = split(list, ",");
  const auto has = [&](std::string_view word) {
    return std::ranges::any_of(items, [&](std::string_view item) { return same_word(item, word); });
  };
  if (!items.empty() && !has("ALL")) {
    std::erase_if(own, [](const std::string& variable) {
      return !variable.starts_with("SLURM_") && !variable.starts_with("BRIDLE_");
    });
    own = merge_environment(logs_in && !has("NIL") ? TRY(login_environment()) : std::vector<std::string>(),
                            own);
  }
  return merge_environment(std::move(own), listed_variables(list));
}

}  // namespace bridle::compat::slurm
