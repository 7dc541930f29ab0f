#include "common/text/rlimits.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>

#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/scanner.h"
#include "common/util/text.h"

namespace bridle {
namespace {

enum class Measure { kCount, kBytes, kSeconds, kMicroseconds };

struct Resource {
  std::string_view name;
  int number;
  Measure measure;
};

constexpr auto kResources = std::to_array<Resource>({
    {"as", RLIMIT_AS, Measure::kBytes},
    {"core", RLIMIT_CORE, Measure::kBytes},
    {"cpu", RLIMIT_CPU, Measure::kSeconds},
    {"data", RLIMIT_DATA, Measure::kBytes},
    {"fsize", RLIMIT_FSIZE, Measure::kBytes},
    {"locks", RLIMIT_LOCKS, Measure::kCount},
    {"memlock", RLIMIT_MEMLOCK, Measure::kBytes},
    {"msgqueue", RLIMIT_MSGQUEUE, Measure::kBytes},
    {"nice", RLIMIT_NICE, Measure::kCount},
    {"nofile", RLIMIT_NOFILE, Measure::kCount},
    {"nproc", RLIMIT_NPROC, Measure::kCount},
    {"rss", RLIMIT_RSS, Measure::kBytes},
    {"rtprio", RLIMIT_RTPRIO, Measure::kCount},
    {"rttime", RLIMIT_RTTIME, Measure::kMicroseconds},
    {"sigpending", RLIMIT_SIGPENDING, Measure::kCount},
    {"stack", RLIMIT_STACK, Measure::kBytes},
});

Resource resource_numbered(int number) {
  const auto* found = std::ranges::find(kResources, number, &Resource::number);
  return found == kResources.end() ? Resource{"", number, Measure::kCount} : *found;
}

Result<Resource> resource_named(std::string_view text) {
  Scanner scanner(text);
  scanner.take("RLIMIT_");
  std::vector<std::string_view> names;
  for (const Resource& resource : kResources) {
    if (same_word(resource.name, scanner.rest())) {
      return resource;
    }
    names.push_back(resource.name);
  }
  return fail("{} is not a resource; the nearest is {}", quote(text), nearest_word(scanner.rest(), names));
}

Duration time_unit(Measure measure) {
  return measure == Measure::kSeconds ? std::chrono::seconds(1) : Duration(1);
}

// A bare number is in the kernel's unit, as it is for `prlimit`.
Result<int64_t> parse_value(std::string_view text, Measure measure) {
  if (measure == Measure::kCount || means_unlimited(text) || to_number(trim(text))) {
    return parse_count(text);
  }
  if (measure == Measure::kBytes) {
    return TRY(parse_size(text)).count;
  }
  const Duration duration = TRY(parse_duration(text));
  if (duration % time_unit(measure) != Duration(0)) {
    return fail("the kernel counts this limit in whole seconds, which {} is not", quote(text));
  }
  return duration / time_unit(measure);
}

std::string format_value(int64_t value, Measure measure) {
  if (measure == Measure::kBytes && Bytes{value} <= kLargestSize) {
    return format_exactly(Bytes{value});
  }
  const bool is_time = measure == Measure::kSeconds || measure == Measure::kMicroseconds;
  if (is_time && value >= 0 && value <= kLongestDuration / time_unit(measure)) {
    return format_exactly(value * time_unit(measure));
  }
  return format_exactly(value);
}

rlim_t to_kernel(int64_t value) { return value == kUnlimitedCount ? RLIM_INFINITY : value; }

}  // namespace

std::string_view rlimit_name(int resource) { return resource_numbered(resource).name; }

Result<Rlimit> parse_rlimit(std::string_view text) {
  Scanner scanner(text);
  const std::string_view name = trim(scanner.take_until("="));
  if (!scanner.take("=") || std::ranges::count(text, ':') > 1) {
    return fail(
        "{} is not NAME=SOFT or NAME=SOFT:HARD; write it like nofile=1024:4096, stack=8M or cpu=1h30m",
        quote(text));
  }
  const Resource resource = TRY(resource_named(name));
  const int64_t soft = TRY(parse_value(scanner.take_until(":"), resource.measure));
  const int64_t hard = scanner.take(":") ? TRY(parse_value(scanner.rest(), resource.measure)) : soft;
  const Rlimit rlimit{.resource = resource.number, .soft = soft, .hard = hard};
  TRY(check_rlimit(rlimit));
  return rlimit;
}

Status check_rlimit(const Rlimit& rlimit) {
  if (rlimit_name(rlimit.resource).empty()) {
    return fail("there is no resource number {}", rlimit.resource);
  }
  if (rlimit.soft < 0) {
    return fail("{} is negative", format_rlimit(rlimit));
  }
  if (rlimit.soft > rlimit.hard) {
    return fail("in {} the soft value is above the hard one; the order is SOFT:HARD", format_rlimit(rlimit));
  }
  return {};
}

std::string format_rlimit(const Rlimit& rlimit) {
  const Resource resource = resource_numbered(rlimit.resource);
  const std::string text = fmt::format("{}={}", resource.name, format_value(rlimit.soft, resource.measure));
  return rlimit.hard == rlimit.soft ? text : text + ':' + format_value(rlimit.hard, resource.measure);
}

Status apply_rlimits(std::span<const Rlimit> rlimits) {
  for (const Rlimit& wanted : rlimits) {
    const rlimit values{.rlim_cur = to_kernel(wanted.soft), .rlim_max = to_kernel(wanted.hard)};
    if (setrlimit(wanted.resource, &values) == 0) {
      continue;
    }
    const int code = errno;
    const std::string attempt = "cannot set --rlimit " + format_rlimit(wanted);
    rlimit held{};
    if (code == EPERM && getrlimit(wanted.resource, &held) == 0 && held.rlim_max < values.rlim_max) {
      const Measure measure = resource_numbered(wanted.resource).measure;
      return Failure(Error{fmt::format("{}: the caller's own hard limit is {}; ask for no more than that",
                                       attempt, format_value(static_cast<int64_t>(held.rlim_max), measure)),
                           code});
    }
    return fail_with_code(code, attempt);
  }
  return {};
}

}  // namespace bridle
