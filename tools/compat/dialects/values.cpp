#include "tools/compat/dialects/values.h"

#include <sys/utsname.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>

#include "common/text/array_text.h"
#include "common/text/file_patterns.h"
#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::compat {
namespace {

Time time_of(std::tm parts) {
  parts.tm_isdst = -1;
  return Time(std::chrono::seconds(std::mktime(&parts)));
}

std::tm parts_of(Time time) {
  const time_t seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  std::tm parts{};
  localtime_r(&seconds, &parts);
  return parts;
}

}  // namespace

Result<int64_t> parse_whole(std::string_view text, int64_t least) {
  constexpr int64_t kMost = 1'000'000;
  const auto number = to_number<int64_t>(text);
  return number >= least && number <= kMost
             ? Result<int64_t>(*number)
             : fail("{} is not a number from {} to {}", quote(text), least, kMost);
}

Result<Bytes> parse_memory(std::string_view text, Bytes bare_unit) {
  constexpr std::string_view kUnits = "BKMGTP";
  const size_t end = std::min(text.find_first_not_of("0123456789."), text.size());
  const std::string_view suffix = text.substr(end);
  const size_t power =
      suffix.empty()
          ? 0
          : kUnits.find(static_cast<char>(std::toupper(static_cast<unsigned char>(suffix.front()))));
  const bool is_unit =
      power != std::string_view::npos &&
      (suffix.size() <= 1 || same_word(suffix.substr(1), "b") || same_word(suffix.substr(1), "ib"));
  const auto unit = static_cast<double>(suffix.empty() ? bare_unit.count
                                        : is_unit      ? int64_t{1} << (10 * power)
                                                       : 1);
  const auto number = parse_number(text.substr(0, end), as_real(kLargestSize) / unit);
  return is_unit && number ? Result<Bytes>(Bytes{static_cast<int64_t>(*number * unit)})
                           : fail("{} is not a size such as 500mb or 4gb", quote(text));
}

Result<Duration> parse_clock(std::string_view text, Duration last_unit, size_t most_parts,
                             std::string_view example) {
  const auto parts = split(text, ":");
  bool is_valid =
      !parts.empty() && parts.size() <= most_parts && std::ssize(parts) == std::ranges::count(text, ':') + 1;
  int64_t count = 0;
  for (const std::string_view part : parts) {
    const auto number = to_number<uint32_t>(part);
    is_valid = is_valid && number && count <= kLongestDuration / last_unit;
    count = is_valid ? count * 60 + *number : 0;
  }
  return is_valid && count <= kLongestDuration / last_unit
             ? Result<Duration>(count * last_unit)
             : fail("{} is not a time such as {}", quote(text), example);
}

std::optional<Time> parse_moment(const std::string& text, std::initializer_list<const char*> formats,
                                 Tense tense) {
  const Time now = time_now();
  for (const char* format : formats) {
    std::tm parts = parts_of(now);
    parts.tm_hour = parts.tm_min = parts.tm_sec = 0;
    if (const char* end = strptime(text.c_str(), format, &parts); end == nullptr || *end != '\0') {
      continue;
    }
    const auto has = [&](const char* field) { return std::strstr(format, field) != nullptr; };
    // The largest field that it names is in the period that has been left open.
    int& open = has("%m") ? parts.tm_year : has("%d") ? parts.tm_mon : parts.tm_mday;
    if (tense == Tense::kFuture && !has("%Y") && !has("%y") &&
        time_of(parts) + std::chrono::minutes(1) <= now) {
      ++open;
    }
    return time_of(parts);
  }
  return std::nullopt;
}

Result<JobId> parse_job_id(std::string_view text) {
  std::string_view id = text.substr(0, text.find_first_of(".@"));
  id.remove_prefix(id.starts_with(kClusterPrefix) ? kClusterPrefix.size() : 0);
  const size_t end = std::min(id.find_first_of("_["), id.size());
  const auto serial = to_number(id.substr(0, end));
  std::string_view tasks = id.substr(end + (id.substr(end).starts_with('_') ? 1 : 0));
  if (serial > 0 && (end == id.size() || tasks == "[]" || tasks == "*")) {
    return job_with_serial(*serial);
  }
  // As a list shows it, with the limit.
  tasks.remove_prefix(tasks.starts_with('[') ? 1 : 0);
  const auto indexes = parse_indexes(tasks.substr(0, tasks.find_first_of("%]")));
  if (serial <= 0 || !indexes) {
    return fail("{} is not a job's id", quote(text));
  }
  return JobId{fmt::format("{}_{}", job_with_serial(*serial).text, format_indexes(*indexes))};
}

std::string format_moment(Time time, const char* format) {
  const std::tm parts = parts_of(time);
  std::array<char, 128> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

std::string host_name() {
  utsname system{};
  uname(&system);
  return &system.nodename[0];
}

}  // namespace bridle::compat
