#include "enforce/policy/memory_pressure.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text/unit_text.h"

namespace bridle {
namespace {

constexpr size_t kMostConsidered = 10;

double available_share(const MemoryPool& pool) {
  return static_cast<double>(pool.available.count) /
         static_cast<double>(std::max<int64_t>(pool.size.count, 1));
}

Verdict pressure_finding(const MemoryPressureSettings& settings, const MemoryPool& pool,
                         std::string_view rest) {
  return {
      .rule = Rule::kMemoryPressure,
      .message = fmt::format(
          "tasks stalled for memory for {} of the time or more, {} had only {} of {} available, {}",
          format_share(settings.stall), pool.name, format_size(pool.available), format_size(pool.size), rest),
      .evidence = {fact("limit_stall", settings.stall), fact("available_bytes", pool.available),
                   fact("total_bytes", pool.size), fact("limit_available", settings.available)},
      .dry_run = settings.dry_run};
}

// A job that is small beside the largest would give way in vain, however low its class.
std::vector<MemoryUser> causes_in(const MemoryPool& pool) {
  Bytes largest;
  for (const MemoryUser& job : pool.jobs) {
    largest = std::max(largest, job.memory);
  }
  std::vector<MemoryUser> causes;
  std::copy_if(pool.jobs.begin(), pool.jobs.end(), std::back_inserter(causes), [&](const MemoryUser& job) {
    return !job.dealt_with && job.memory.count >= largest.count / 4;
  });
  std::stable_sort(causes.begin(), causes.end(), [](const MemoryUser& left, const MemoryUser& right) {
    return std::pair(left.rank, right.memory) < std::pair(right.rank, left.memory);
  });
  return causes;
}

Verdict give_way(const MemoryPressureSettings& settings, const MemoryPool& pool,
                 std::span<const MemoryUser> causes) {
  const MemoryUser& chosen = causes.front();
  Verdict verdict =
      pressure_finding(settings, pool,
                       fmt::format("and with {} it was the largest job of the lowest class among the causes",
                                   format_size(chosen.memory)));
  verdict.job = chosen.id;
  verdict.advice = "run it where more memory is free";
  verdict.reason = EndReason::kMemoryPressure;
  // The kernel would not wait for a grace period.
  verdict.grace = Duration(0);
  verdict.suspend_reason = SuspendReason::kMemoryPressure;
  std::vector<std::string> places;
  for (const MemoryUser& job : causes.first(std::min(causes.size(), kMostConsidered))) {
    places.push_back(fmt::format("{}={},{}", job.id.text, word_for(job.rank), format_size(job.memory)));
  }
  verdict.evidence.push_back(fact("memory_bytes", chosen.memory));
  verdict.evidence.push_back(fact("ranking", fmt::format("{}", fmt::join(places, " "))));
  return with_remedy(std::move(verdict), settings.action, settings.dry_run,
                     fmt::format("that lifts after {} without pressure", format_duration(settings.recovery)));
}

}  // namespace

std::optional<Verdict> judge_pressure(const MemoryPressureSettings& settings,
                                      std::span<const MemoryPool> pools) {
  const auto pool = std::min_element(pools.begin(), pools.end(), [](const auto& left, const auto& right) {
    return available_share(left) < available_share(right);
  });
  if (pool == pools.end() || available_share(*pool) >= settings.available) {
    return std::nullopt;
  }
  Bytes held;
  for (const MemoryUser& job : pool->jobs) {
    held = held + job.memory;
  }
  if (held + held < pool->size - pool->available) {
    Verdict remark = pressure_finding(
        settings, *pool,
        fmt::format("but Bridle's jobs held only {} of it, so they were spared", format_size(held)));
    remark.evidence.push_back(fact("jobs_bytes", held));
    return remark;
  }
  const std::vector<MemoryUser> causes = causes_in(*pool);
  return causes.empty() ? std::nullopt : std::optional(give_way(settings, *pool, causes));
}

}  // namespace bridle
