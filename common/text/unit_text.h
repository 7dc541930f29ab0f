#pragma once

#include <string>
#include <string_view>

#include "common/util/result.h"
#include "common/util/units.h"

// Quantities as people write and read them. A parser's error quotes the text and shows a form that works,
// but does not name the option or setting: its caller does.
namespace bridle {

// The parsers refuse more, so that sums of many such values cannot overflow.
constexpr Bytes kLargestSize{int64_t{1} << 50};
constexpr Duration kLongestDuration = std::chrono::days(36500);
constexpr Time kLatestTime = std::chrono::sys_days(std::chrono::year(2200) / 1 / 1);
constexpr int kMostCores = 8192;

template <typename T>
constexpr T unlimited_value() {
  if constexpr (std::is_integral_v<T>) {
    return kUnlimitedCount;
  } else {
    return T::max();
  }
}

// "unlimited", which sizes, durations, CPUs and counts all read as their largest value.
bool means_unlimited(std::string_view text);

Result<Bytes> parse_size(std::string_view text);
Result<Duration> parse_duration(std::string_view text);
// Which day a bare "17:00" means: the next such time for a deadline, the last one for --since.
enum class Tense { kFuture, kPast };
// In the process's time zone, unless the text names one.
Result<Time> parse_time(std::string_view text, Time now, Tense tense);
Result<Cpus> parse_cpus(std::string_view text);
// A whole number, not negative.
Result<int64_t> parse_count(std::string_view text);
// A decimal number from 0 to `most`.
Result<double> parse_number(std::string_view text, double most);
// "0-3,8"
Result<CoreList> parse_cores(std::string_view text);
// "TERM", "sigterm", "15" or "RTMIN+1"
Result<int> parse_signal(std::string_view text);

// Short and rounded, in forms that the parsers accept: "200M", "1.5G"; "250ms", "5.01s", "1h30m"; "0.5".
std::string format_size(Bytes size);
std::string format_duration(Duration duration);
std::string format_cpus(Cpus cpus);
// For limits, where two different values must not look alike: each parses back to the same value.
std::string format_exactly(Bytes size);
std::string format_exactly(Duration duration);
std::string format_exactly(Cpus cpus);
std::string format_exactly(int64_t count);
std::string format_exactly(Time time);
// As the kernel writes it: "0-3,8".
std::string format_cores(const CoreList& cores);
// "SIGTERM"
std::string format_signal(int signal);
// RFC 3339 in UTC, to the microsecond.
std::string format_rfc3339(Time time);
// "2031-05-04 17:00:00 CET", in the process's time zone.
std::string format_local_time(Time time);
// The first moment of the day that `time` is in, or with `days` of a later one, likewise.
Time start_of_day(Time time, int days = 0);

// "1 node", "2 nodes"
std::string counted(int64_t count, std::string_view noun);
std::string counted(Cpus count, std::string_view noun);

}  // namespace bridle
