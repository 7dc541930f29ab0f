#include "enforce/policy/time_limits.h"

#include <algorithm>

#include "common/text/unit_text.h"

namespace bridle {
namespace {

// The kernel adds a running task's time at each tick, so looking more often shows nothing new.
constexpr Duration kShortestCpuLook = std::chrono::milliseconds(2);

Verdict reached(const JobId& job, EndReason reason, std::string_view kind, Duration limit, Duration used) {
  return {.job = job,
          .action = Action::kEnd,
          .rule = spelt_like<Rule>(reason),
          .message = fmt::format("it reached its {} limit of {}", kind, format_duration(limit)),
          .advice = fmt::format("to allow more, raise --{}", word_for(reason)),
          .evidence = {fact("limit_seconds", limit), fact("used_seconds", used)},
          .reason = reason};
}

}  // namespace

std::optional<Verdict> judge_time(const JobId& job, const Limits& limits, const Progress& progress) {
  if (limits.cpu_time && progress.cpu >= *limits.cpu_time) {
    return reached(job, EndReason::kCpuTime, "CPU-time", *limits.cpu_time, progress.cpu);
  }
  if (limits.wall_time && progress.wall >= *limits.wall_time) {
    return reached(job, EndReason::kWallTime, "wall-time", *limits.wall_time, progress.wall);
  }
  if (limits.stop_at && progress.now >= *limits.stop_at) {
    return Verdict{.job = job,
                   .action = Action::kEnd,
                   .rule = Rule::kStopAt,
                   .message = fmt::format("it reached its stop time, {}", format_local_time(*limits.stop_at)),
                   .advice = "to allow more, give a later --stop-at",
                   .evidence = {fact("stop_at", format_rfc3339(*limits.stop_at))},
                   .reason = EndReason::kWallTime};
  }
  return std::nullopt;
}

std::optional<Duration> time_to_next_look(const Limits& limits, const Progress& progress) {
  if (progress.usable_cpus == 0) {
    return std::nullopt;
  }
  std::optional<Duration> soonest;
  if (limits.cpu_time) {
    soonest = std::max((*limits.cpu_time - progress.cpu) / progress.usable_cpus, kShortestCpuLook);
  }
  if (limits.wall_time) {
    soonest = std::min(soonest.value_or(Duration::max()), *limits.wall_time - progress.wall);
  }
  return soonest;
}

}  // namespace bridle
