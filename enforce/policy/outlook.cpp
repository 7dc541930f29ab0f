#include "enforce/policy/outlook.h"

#include <algorithm>

#include "common/text/unit_text.h"
#include "enforce/policy/time_limits.h"

namespace bridle {
namespace {

// About as fast as a few threads can touch new pages.
constexpr int64_t kFastestBytesPerUsec = 4096;
constexpr Duration kShortestMemoryLook = std::chrono::milliseconds(10);
constexpr Duration kLongestMemoryLook = std::chrono::seconds(1);

std::optional<Duration> least(std::optional<Duration> first, std::optional<Duration> second) {
  return first && second ? std::min(first, second) : std::max(first, second);
}

std::optional<Duration> time_to_stop(const Outlook& outlook) {
  return outlook.stop ? std::optional(outlook.stop->time - outlook.now) : std::nullopt;
}

std::string amount(Duration left) { return format_duration(std::max(left, Duration(0))); }

}  // namespace

std::optional<Duration> time_left(const Outlook& outlook) {
  const auto left = least(least(outlook.cpu_left, outlook.wall_left), time_to_stop(outlook));
  return left ? std::optional(std::max(*left, Duration(0))) : std::nullopt;
}

Threat threat_of(const Stop& stop, Time now) {
  const auto rule = spelt_like<Rule>(stop.cause);
  if (stop.cause == StopCause::kStopAt) {
    return {'t', rule, fmt::format("its stop time comes in {}", amount(stop.time - now))};
  }
  return {word_for(rule).front(), rule,
          fmt::format("a {} comes in {}", word_for(rule), amount(stop.time - now))};
}

std::optional<Threat> threat_within(const Outlook& outlook, Duration lead) {
  if (outlook.stop && outlook.stop->time - outlook.now <= lead) {
    return threat_of(*outlook.stop, outlook.now);
  }
  if (outlook.wall_left && *outlook.wall_left <= lead) {
    return Threat{'t', Rule::kWallTime,
                  fmt::format("{} of its wall time is left", amount(*outlook.wall_left))};
  }
  if (outlook.cpu_left && *outlook.cpu_left <= lead) {
    return Threat{'t', Rule::kCpuTime, fmt::format("{} of its CPU time is left", amount(*outlook.cpu_left))};
  }
  return std::nullopt;
}

std::optional<Duration> time_to_threat(const Outlook& outlook, Duration lead) {
  // It is as if the job had used `lead` of what is left.
  const auto to_limit = time_to_next_look({.cpu_time = outlook.cpu_left, .wall_time = outlook.wall_left},
                                          {.cpu = lead, .wall = lead, .usable_cpus = outlook.usable_cpus});
  const auto to_stop = time_to_stop(outlook);
  return least(to_limit, to_stop ? std::optional(*to_stop - lead) : std::nullopt);
}

Duration time_to_memory_look(Bytes headroom) {
  return std::clamp(Duration(headroom.count / kFastestBytesPerUsec), kShortestMemoryLook, kLongestMemoryLook);
}

}  // namespace bridle
