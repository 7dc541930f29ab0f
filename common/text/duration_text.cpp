#include <algorithm>
#include <array>
#include <cmath>

#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/scanner.h"
#include "common/util/text.h"

namespace bridle {
namespace {

using namespace std::chrono_literals;

struct Unit {
  std::string_view names;
  Duration length;
};

constexpr auto kUnits = std::to_array<Unit>({
    {"y yr year years", 365 * 24h},
    {"w wk week weeks", 7 * 24h},
    {"d day days", 24h},
    {"h hr hrs hour hours", 1h},
    {"m min mins minute minutes", 1min},
    {"s sec secs second seconds", 1s},
    {"ms msec", 1ms},
    {"us usec \u00b5s \u03bcs", 1us},
});

Result<Duration> unit_named(std::string_view word) {
  for (const Unit& unit : kUnits) {
    for (const std::string_view name : split(unit.names)) {
      if (same_word(name, word)) {
        return unit.length;
      }
    }
  }
  if (word.empty()) {
    return fail("a number in it has no unit");
  }
  return fail("{} is not one of the units ms, s, m, h, d, w and y", quote(word));
}

// Stops just past the longest duration, so that a few of them can be added.
Duration times(std::string_view number, Duration unit) {
  return std::min(Duration(scale(number, unit.count())), kLongestDuration + 1us);
}

// "1d 2h"
Result<Duration> read_terms(std::string_view text) {
  Scanner scanner(text);
  Duration total{};
  Duration previous_unit = Duration::max();
  do {
    const std::string_view number = TRY(scanner.take_number());
    scanner.skip_spaces();
    const std::string_view word = scanner.take_until("0123456789 \t");
    scanner.skip_spaces();
    if (word == "M" && previous_unit > 24h) {
      return fail("M means minutes to some tools and months to others, so use m for minutes or d for days");
    }
    const Duration unit = TRY(unit_named(word));
    if (unit >= previous_unit) {
      return fail("its units must go from larger to smaller, each once");
    }
    if (!scanner.done() && scanner.rest().find_first_of(kDigits) != 0) {
      return fail("{} follows it", quote(scanner.rest()));
    }
    previous_unit = unit;
    total += times(number, unit);
  } while (!scanner.done());
  return total;
}

// "01:30:00", "2-12:00:00" or "2-12:00"
Result<Duration> read_clock(std::string_view text) {
  Scanner scanner(text);
  std::string_view days = "0";
  std::string_view hours = TRY(scanner.take_number());
  const bool has_days = scanner.take("-");
  if (has_days) {
    days = std::exchange(hours, scanner.take_while(kDigits));
  }
  const std::string_view minutes = scanner.take(":") ? scanner.take_while(kDigits) : "";
  const std::string_view seconds = scanner.take(":") ? scanner.take_while("0123456789.") : "0";
  if (!scanner.done() || !to_number(days) || !to_number(hours) || minutes.empty() ||
      !Scanner(seconds).take_number()) {
    return fail("with colons, it must be [DAYS-]HOURS:MINUTES:SECONDS");
  }
  if (times(minutes, 1min) >= 1h || times(seconds, 1s) >= 1min) {
    return fail("its minutes and seconds must be under 60");
  }
  if (has_days && times(hours, 1h) >= 24h) {
    return fail("after days, its hours must be under 24");
  }
  return times(days, 24h) + times(hours, 1h) + times(minutes, 1min) + times(seconds, 1s);
}

// Other tools disagree on "90" and on "10:00".
Status check_one_reading(std::string_view text) {
  constexpr size_t kLongestEchoed = 20;
  Scanner scanner(text);
  const auto first = scanner.take_number();
  if (!first || text.size() > kLongestEchoed) {
    return {};
  }
  if (scanner.done()) {
    return fail("'{0}' has no unit, and could be seconds or minutes; write {0}s or {0}m", text);
  }
  const auto left = to_number<uint32_t>(*first);
  const auto right = scanner.take(":") ? to_number<uint32_t>(scanner.rest()) : std::nullopt;
  if (left && right) {
    const std::chrono::seconds shorter = *left * 1min + *right * 1s;
    return fail("'{}' could be minutes and seconds, or hours and minutes; write {} or {}", text,
                format_exactly(shorter), format_exactly(shorter * 60));
  }
  return {};
}

Result<Duration> read_duration(std::string_view text) {
  const bool has_colon = text.find(':') != std::string_view::npos;
  const Duration duration = TRY(has_colon ? read_clock(text) : read_terms(text));
  if (duration > kLongestDuration) {
    return fail("it is too long, the most being 100 years");
  }
  if (duration == 0s && text.find_first_of("123456789") != std::string_view::npos) {
    return fail("it is less than a microsecond");
  }
  return duration;
}

// "1d2h30.25s". The parts keep the sign of a negative duration, which is shown once.
std::string format_parts(Duration duration, Duration precision) {
  constexpr auto kParts = std::to_array<Unit>({{"d", 24h}, {"h", 1h}, {"m", 1min}});
  std::string text = duration < 0s ? "-" : "";
  duration -= duration % precision;
  for (const Unit& part : kParts) {
    if (duration / part.length != 0) {
      text += fmt::format("{}{}", std::abs(duration / part.length), part.names);
    }
    duration %= part.length;
  }
  std::string seconds = fmt::format("{:.6f}", std::abs(to_seconds(duration)));
  seconds.erase(seconds.find_last_not_of('0') + 1);
  seconds.erase(seconds.find_last_not_of('.') + 1);
  return duration == 0s ? text : text + seconds + 's';
}

}  // namespace

Result<Duration> parse_duration(std::string_view text) {
  if (means_unlimited(text)) {
    return Duration::max();
  }
  if (to_number(trim(text)) == 0U) {
    return 0s;
  }
  TRY(check_one_reading(trim(text)));
  auto duration = read_duration(trim(text));
  return duration ? duration : not_a("a duration", text, duration.error(), "90s, 1h30m or 01:30:00");
}

std::string format_duration(Duration duration) {
  if (duration == Duration::max()) {
    return "unlimited";
  }
  const double seconds = to_seconds(duration);
  if (std::abs(seconds) < 0.001) {
    return duration == 0s ? "0s" : fmt::format("{}us", duration.count());
  }
  if (std::abs(seconds) < 0.9995) {
    return fmt::format("{:.3g}ms", seconds * 1000);
  }
  if (std::abs(seconds) < 59.9) {
    return fmt::format("{:.3g}s", seconds);
  }
  const Duration precision = std::abs(seconds) < to_seconds(24h) ? Duration(1s) : Duration(1min);
  const bool rounds_up = duration > 0s && duration < kLongestDuration;
  return format_parts(rounds_up ? duration + precision / 2 : duration, precision);
}

std::string format_exactly(Duration duration) {
  std::string rounded = format_duration(duration);
  return parse_duration(rounded) == duration ? rounded : format_parts(duration, 1us);
}

}  // namespace bridle
