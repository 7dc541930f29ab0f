#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <optional>
#include <set>

#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/scanner.h"
#include "common/util/text.h"

namespace bridle {
namespace {

namespace chrono = std::chrono;
using namespace std::chrono_literals;

// What a clock on the wall shows, in some zone.
using Reading = chrono::local_time<Duration>;
// A zone's distance east of UTC. Absent for the process's own zone, whose distance varies.
using Offset = std::optional<Duration>;

std::tm calendar(Time time, std::tm* (*convert)(const time_t*, std::tm*)) {
  const time_t seconds = chrono::floor<chrono::seconds>(time).time_since_epoch().count();
  std::tm fields{};
  convert(&seconds, &fields);
  return fields;
}

Duration local_offset(Time time) { return chrono::seconds(calendar(time, localtime_r).tm_gmtoff); }

std::string format_offset(Duration offset) {
  const auto minutes = chrono::duration_cast<chrono::minutes>(chrono::abs(offset)).count();
  return fmt::format("{}{:02}:{:02}", offset < 0s ? '-' : '+', minutes / 60, minutes % 60);
}

// When clocks show `reading`: never if they skip it as they go forward, and twice if they go back over it.
std::set<Time> moments_of(Reading reading, Offset offset) {
  const Time as_utc(reading.time_since_epoch());
  if (offset) {
    return {as_utc - *offset};
  }
  std::set<Time> moments;
  for (const Duration nearby : {local_offset(as_utc - 24h), local_offset(as_utc + 24h)}) {
    if (local_offset(as_utc - nearby) == nearby) {
      moments.insert(as_utc - nearby);
    }
  }
  return moments;
}

Failure skipped() { return fail("the clocks skip it in this time zone, for daylight saving"); }

std::optional<unsigned> take_digits(Scanner& scanner, size_t fewest, size_t most) {
  const std::string_view digits = Scanner(scanner.rest().substr(0, most)).take_while(kDigits);
  scanner.take(digits);
  return digits.size() >= fewest ? to_number<unsigned>(digits) : std::nullopt;
}

// "2031-05-04" or "20310504"
Result<chrono::local_days> take_date(Scanner& scanner) {
  const auto year = take_digits(scanner, 4, 4);
  const bool dashes = scanner.take("-");
  const auto month = take_digits(scanner, dashes ? 1 : 2, 2);
  const auto day = scanner.take("-") == dashes ? take_digits(scanner, dashes ? 1 : 2, 2) : std::nullopt;
  if (!year || !month || !day || scanner.rest().find_first_of(kDigits) == 0) {
    return fail("it is neither a date in the order YEAR-MONTH-DAY nor a time of day");
  }
  const chrono::year_month_day date(chrono::year(static_cast<int>(*year)), chrono::month(*month),
                                    chrono::day(*day));
  if (!date.ok()) {
    return fail("that date does not exist");
  }
  if (chrono::sys_days(date) < Time() || chrono::sys_days(date) >= kLatestTime) {
    return fail("its year must be from 1970 to 2199");
  }
  return chrono::local_days(date);
}

// "17:00", "17:00:30.5" or "170030"
Result<Duration> take_time_of_day(Scanner& scanner) {
  const auto hour = take_digits(scanner, 1, 2);
  const bool colons = scanner.take(":");
  const auto minute = take_digits(scanner, 2, 2);
  const bool has_seconds = colons ? scanner.take(":") : scanner.rest().find_first_of(kDigits) == 0;
  const auto second = has_seconds ? take_digits(scanner, 2, 2) : 0U;
  if (!hour || !minute || !second) {
    return fail("its time of day must be HOUR:MINUTE or HOUR:MINUTE:SECOND");
  }
  Duration time = *hour * 1h + *minute * 1min + *second * 1s;
  // ISO 8601 allows a comma here, and `date -Ins` writes one.
  if (has_seconds && (scanner.take(".") || scanner.take(","))) {
    time += Duration(scale(fmt::format(".{}", scanner.take_while(kDigits)), Duration(1s).count()));
  }
  if (*minute >= 60 || *second >= 60 || time > 24h) {
    return fail("that time of day does not exist");
  }
  return time;
}

// "", "Z", "UTC", "+02", "+0200" or "+02:00"
Result<Offset> read_zone(std::string_view text) {
  if (text.empty()) {
    return std::nullopt;
  }
  if (same_word(text, "Z") || same_word(text, "UTC") || same_word(text, "GMT")) {
    return 0s;
  }
  Scanner scanner(text);
  const bool west = scanner.take("-");
  const auto hours = west || scanner.take("+") ? take_digits(scanner, 2, 2) : std::nullopt;
  const auto minutes = scanner.take(":") || !scanner.done() ? take_digits(scanner, 2, 2) : 0U;
  if (!hours || !minutes || !scanner.done() || *hours >= 24 || *minutes >= 60) {
    return fail("only Z, UTC or an offset such as +02:00 may follow a 24-hour time, not {}", quote(text));
  }
  return (*hours * 1h + *minutes * 1min) * (west ? -1 : 1);
}

// A time as format_local_time writes it, with the name that the process's zone has at that moment.
std::optional<Time> moment_in_named_zone(Reading reading, std::string_view zone) {
  for (const Time moment : moments_of(reading, std::nullopt)) {
    if (same_word(calendar(moment, localtime_r).tm_zone, zone)) {
      return moment;
    }
  }
  return std::nullopt;
}

Result<Time> read_dated(std::string_view text) {
  Scanner scanner(text);
  Reading reading = TRY(take_date(scanner));
  scanner.skip_spaces();
  if (scanner.take("T") || scanner.rest().find_first_of(kDigits) == 0) {
    reading += TRY(take_time_of_day(scanner));
    scanner.skip_spaces();
  }
  if (const auto moment = moment_in_named_zone(reading, scanner.rest())) {
    return *moment;
  }
  const std::set<Time> moments = moments_of(reading, TRY(read_zone(scanner.rest())));
  if (moments.empty()) {
    return skipped();
  }
  if (moments.size() > 1) {
    return fail(
        "the clocks show it twice as daylight saving ends, so add {} for the first or {} for the second",
        format_offset(local_offset(*moments.begin())), format_offset(local_offset(*moments.rbegin())));
  }
  return *moments.begin();
}

Result<Time> read_undated(std::string_view text, Time now, Tense tense) {
  Scanner scanner(text);
  const Duration time_of_day = TRY(take_time_of_day(scanner));
  scanner.skip_spaces();
  const Offset offset = TRY(read_zone(scanner.rest()));
  const bool future = tense == Tense::kFuture;
  const Reading present((now + offset.value_or(local_offset(now))).time_since_epoch());
  for (Reading reading = chrono::floor<chrono::days>(present) + time_of_day;;
       reading += future ? 24h : -24h) {
    std::set<Time> moments = moments_of(reading, offset);
    if (moments.empty() && (reading > present) == future) {
      return skipped();
    }
    std::erase_if(moments, [&](Time moment) { return (moment > now) != future; });
    if (!moments.empty()) {
      return future ? *moments.begin() : *moments.rbegin();
    }
  }
}

Result<Time> read_time(std::string_view text, Time now, Tense tense) {
  if (text.empty()) {
    return fail("it is empty");
  }
  if (same_word(text, "now")) {
    return now;
  }
  if (text.find_first_not_of(kDigits) == text.find(':') && text.find(':') <= 2) {
    return read_undated(text, now, tense);
  }
  auto time = read_dated(text);
  if (!time && parse_duration(text).value_or(Duration::max()) != Duration::max()) {
    return fail("a duration needs + before it for a time to come, or - for one that has passed");
  }
  return time;
}

}  // namespace

Result<Time> parse_time(std::string_view text, Time now, Tense tense) {
  const std::string_view trimmed = trim(text);
  if (trimmed.starts_with('+') || trimmed.starts_with('-')) {
    const Duration distance = TRY(parse_duration(trimmed.substr(1)));
    if (distance == Duration::max()) {
      return fail("{} is not a time; write it like +2h", quote(text));
    }
    return trimmed.front() == '+' ? now + distance : now - distance;
  }
  tzset();
  auto time = read_time(trimmed, now, tense);
  return time ? time : not_a("a time", text, time.error(), "2031-05-04T17:00, 17:00, +2h or -2h");
}

Time start_of_day(Time time, int days) {
  tzset();
  const Reading midnight =
      chrono::floor<chrono::days>(Reading((time + local_offset(time)).time_since_epoch())) +
      chrono::days(days);
  // Some zones put their clocks forward at midnight.
  for (Reading reading = midnight;; reading += 15min) {
    if (const std::set<Time> moments = moments_of(reading, std::nullopt); !moments.empty()) {
      return *moments.begin();
    }
  }
}

std::string format_rfc3339(Time time) {
  const Duration fraction = (time.time_since_epoch() % 1s + 1s) % 1s;
  return fmt::format("{:%Y-%m-%dT%H:%M:%S}.{:06}Z", calendar(time, gmtime_r), fraction.count());
}

std::string format_local_time(Time time) {
  tzset();
  const std::tm fields = calendar(time, localtime_r);
  return fmt::format("{:%Y-%m-%d %H:%M:%S} {}", fields, fields.tm_zone);
}

std::string format_exactly(Time time) {
  if (time == Time::max()) {
    return "unlimited";
  }
  const std::string text = format_rfc3339(time);
  return time.time_since_epoch() % 1s == 0s ? text.substr(0, text.find('.')) + 'Z' : text;
}

}  // namespace bridle
