// Whatever a parser accepts is in range, and means the same once it has been written out or padded.
#include <cstdint>

#include "common/text/rlimits.h"
#include "common/text/unit_text.h"
#include "tests/fuzz/require.h"

namespace bridle {
namespace {

using namespace std::chrono_literals;

template <typename T>
void check_quantity(Result<T> (*parse)(std::string_view), std::string_view text, T most) {
  const Result<T> value = parse(text);
  if (accepted(value)) {
    require(means_unlimited(text) ? *value == T::max() : *value >= T{} && *value <= most, "it is in range");
    require(parse(format_exactly(*value)) == *value, "its exact form reads back");
    require(parse(fmt::format(" {}\r\n", text)) == *value, "spaces around it change nothing");
  }
}

void check_time(std::string_view text, Tense tense) {
  // The evening before the clocks go forward, in the zone that is set below.
  constexpr Time kNow = std::chrono::sys_days(2031y / 3 / 29) + 20h;
  const auto time = parse_time(text, kNow, tense);
  if (!accepted(time)) {
    return;
  }
  if (*time !=
      parse_time(text, kNow, tense == Tense::kPast ? Tense::kFuture : Tense::kPast).value_or(*time)) {
    require((*time > kNow) == (tense == Tense::kFuture), "a time of day is on the side that was asked for");
    require(std::chrono::abs(*time - kNow) <= 25h, "a time of day is the nearest such");
  }
  if (*time >= Time() && *time < kLatestTime - 24h) {
    require(parse_time(format_exactly(*time), kNow, tense) == *time, "a time reads back");
    require(
        parse_time(format_local_time(*time), kNow, tense) == std::chrono::floor<std::chrono::seconds>(*time),
        "a local time reads back");
  }
}

void check_all(std::string_view text) {
  check_quantity(parse_size, text, kLargestSize);
  check_quantity(parse_duration, text, kLongestDuration);
  check_quantity(parse_cpus, text, Cpus::whole(kMostCores));
  check_time(text, Tense::kFuture);
  check_time(text, Tense::kPast);
  if (const auto rlimit = parse_rlimit(text); accepted(rlimit)) {
    require(parse_rlimit(format_rlimit(*rlimit)) == *rlimit, "an rlimit reads back");
  }
}

}  // namespace
}  // namespace bridle

// NOLINTBEGIN(readability-identifier-naming): libFuzzer chooses these names
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  return setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  bridle::check_all({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
