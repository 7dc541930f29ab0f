#include "common/text/advice.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "common/model/efficiency.h"
#include "common/text/unit_text.h"

namespace bridle {
namespace {

using namespace std::chrono_literals;

// A limit is lowered below the first share, and raised above the second.
constexpr double kMostlyUnused = 0.5;
constexpr double kCloseCall = 0.9;
constexpr double kHeadroom = 1.25;
// A briefer job's rate is that of its start-up.
constexpr Duration kShortestForRates = 500ms;

// What the advice has to provide for.
struct Need {
  std::string subject = "it";
  bool has_succeeded = false;
  bool is_out_of_memory = false;
  bool is_out_of_time = false;
  bool has_thrashed = false;
  std::optional<Bytes> peak_memory;
  std::optional<Bytes> working_set;
  std::optional<Duration> wall;
  NodeUsage busiest;
};

// The kernel drops a job's mapped files before it kills anything, so a job that is short of room for them is
// only slow.
bool has_thrashed(const JobRecord& record) {
  constexpr int64_t kManyFaults = 1000;
  const Counters& counters = record.usage.sampled.counters;
  const double limit = as_real(record.limits.memory.value_or(Bytes::max()));
  return counters.major_faults > kManyFaults && as_real(counters.read.value_or(Bytes())) > 4 * limit &&
         as_real(working_set(record).value_or(Bytes())) > 0.75 * limit;
}

Need need_of_job(const JobRecord& record) {
  const std::vector<NodeUsage>& nodes = record.node_usage;
  Need need{
      .has_succeeded = record.has_succeeded(),
      .is_out_of_memory = record.reason == EndReason::kMemory,
      .is_out_of_time = ran_out_of_time(record),
      .has_thrashed = has_thrashed(record),
      .peak_memory = record.usage.sampled.peak_memory,
      .working_set = working_set(record),
      .busiest = nodes.empty() ? mean_usage(record) : *std::ranges::max_element(nodes, {}, cpus_wanted)};
  // Its last stretch does not show how long the whole takes.
  if (record.usage.wall && !(record.sharing.saving.by && record.uncharged.wall > 0s)) {
    need.wall = *record.usage.wall - record.forgiven().wall;
  }
  return need;
}

Need need_of_array(const JobRecord& record) {
  const TaskUsage& tasks = record.array->used;
  Need need{.subject = "its most demanding task",
            .has_succeeded = record.has_succeeded(),
            .is_out_of_memory = tasks.out_of_memory > 0 && !record.has_succeeded(),
            .is_out_of_time = tasks.out_of_time > 0 && !record.has_succeeded(),
            .working_set = tasks.largest_working_set,
            .busiest = mean_usage(record)};
  if (tasks.peak_memory.count > 0) {
    need.peak_memory = Bytes{static_cast<int64_t>(tasks.peak_memory.most())};
  }
  // Tasks that go on from checkpoints may take many times their limit, by design.
  const bool may_outlast = record.sharing.saving.by && record.limits.wall_time;
  if (tasks.wall.count > 0 && !(may_outlast && from_seconds(tasks.wall.most()) > record.limits.wall_time)) {
    need.wall = from_seconds(tasks.wall.most());
  }
  return need;
}

template <typename Quantity>
bool is_set(const std::optional<Quantity>& limit) {
  return limit && *limit != Quantity::max();
}

// To three binary digits, as in 96M, 640M and 1.5G.
std::string size_of_at_least(double bytes) {
  const auto count = static_cast<uint64_t>(std::min(bytes, as_real(kLargestSize)));
  const uint64_t step = std::max<uint64_t>(std::bit_floor(count) / 4, 1 << 20);
  return format_exactly(Bytes{static_cast<int64_t>((count + step - 1) / step * step)});
}

Duration time_of_at_least(Duration time) {
  const Duration step = time <= 10min ? 1min : time <= 1h ? 5min : time <= 4h ? 15min : 60min;
  return std::min((time + step - 1us) / step * step, kLongestDuration);
}

std::optional<Advice> memory_advice(const Need& need, const Limits& limits) {
  // The limit also counts the kernel's memory for the job, and the pages of its programs.
  constexpr Bytes kOverhead = mebibytes(64);
  if (!is_set(limits.memory)) {
    return std::nullopt;
  }
  const double limit = as_real(*limits.memory);
  const std::string asked = format_exactly(*limits.memory);
  if (need.is_out_of_memory) {
    return Advice{"--mem", size_of_at_least(2 * limit),
                  fmt::format("{} needed more than {}", need.subject, asked)};
  }
  if (need.has_thrashed) {
    return Advice{"--mem", size_of_at_least(2 * limit),
                  fmt::format("the files that it mapped did not fit in {}, and that made it slow", asked)};
  }
  if (!need.has_succeeded || !need.peak_memory || !need.working_set) {
    return std::nullopt;
  }
  const auto with_room = [&](Bytes size) {
    return std::max(as_real(size) * kHeadroom, as_real(size + kOverhead));
  };
  const std::string held =
      fmt::format("{} held at most {} of {}", need.subject, format_size(*need.peak_memory), asked);
  if (as_real(*need.peak_memory) > limit * kCloseCall) {
    return Advice{"--mem", size_of_at_least(with_room(*need.peak_memory)),
                  need.peak_memory > limits.memory
                      ? fmt::format("{} held {}, which is more than {}", need.subject,
                                    format_size(*need.peak_memory), asked)
                      : held + ", which is a close call"};
  }
  const double enough = with_room(*need.working_set);
  if (as_real(*need.working_set) >= limit * kMostlyUnused || enough * kHeadroom >= limit) {
    return std::nullopt;
  }
  const bool maps_much = *need.working_set > *need.peak_memory + mebibytes(32);
  return Advice{
      "--mem", size_of_at_least(enough),
      held + (maps_much ? fmt::format(", or {} with its files", format_size(*need.working_set)) : "")};
}

std::optional<Advice> time_advice(const Need& need, const Limits& limits, bool may_be_slower) {
  if (!is_set(limits.wall_time)) {
    return std::nullopt;
  }
  const Duration limit = *limits.wall_time;
  const std::string asked = format_exactly(limit);
  if (need.is_out_of_time) {
    return Advice{"--wall-time", format_exactly(time_of_at_least(2 * limit)),
                  fmt::format("{} needed more than {}", need.subject, asked)};
  }
  if (!need.has_succeeded || !need.wall) {
    return std::nullopt;
  }
  const Duration wall = *need.wall;
  const Duration enough = time_of_at_least(std::max(scaled(wall, may_be_slower ? 2 : 1.5), wall + 1min));
  const bool is_close = wall > scaled(limit, kCloseCall);
  const bool may_run_out = may_be_slower && 2 * wall > scaled(limit, kCloseCall);
  if (!is_close && !may_run_out && (wall >= scaled(limit, kMostlyUnused) || enough >= limit)) {
    return std::nullopt;
  }
  return Advice{"--wall-time", format_exactly(enough),
                fmt::format("{} took {} of {}, {}", need.subject, format_duration(wall), asked,
                            wall > limit  ? "so that is too little"
                            : is_close    ? "which is a close call"
                            : may_run_out ? "and may take longer with fewer CPUs"
                                          : "and a shorter job can start sooner")};
}

// It goes by the CPUs that the job wanted, so one that was starved or throttled is not taken for wasteful.
std::optional<Advice> cpu_advice(const JobRecord& record, const Need& need) {
  const Limits& limits = record.limits;
  const double slots = in_cpus(slots_of(limits));
  const double used = cpus_used(need.busiest);
  const double wanted = cpus_wanted(need.busiest);
  const std::string subject = record.array                ? "its tasks"
                              : record.node_usage.empty() ? "it"
                                                          : "its busiest node";
  const std::string option = limits.cpus == slots_of(limits) ? "--cpus" : "--slots";
  const auto verdict = cpu_verdict(record);
  if (need.busiest.wall < kShortestForRates) {
    return std::nullopt;
  }
  if (const double enough = std::max(std::ceil(wanted * kHeadroom - 0.3), 1.0);
      need.has_succeeded && verdict == CpuVerdict::kWasteful && wanted < slots * kMostlyUnused &&
      enough < slots) {
    const bool may_have_ranks = !record.steps.empty() || record.node_count > 1;
    return Advice{
        option, fmt::format("{}", enough),
        fmt::format("{} had work for {:.2f} CPUs on average, of the {} asked for{}", subject, wanted, slots,
                    may_have_ranks ? "; start no more ranks on a node than that" : "")};
  }
  const double more = std::max(std::round(wanted), 1.0);
  const bool is_capped = is_set(limits.cpus) && used >= 0.8 * in_cpus(*limits.cpus);
  if (is_capped && more > in_cpus(*limits.cpus) && verdict == CpuVerdict::kThrottled) {
    return Advice{"--cpus", fmt::format("{}", more),
                  fmt::format("{} had work for {:.2f} CPUs, and --cpus {} held that back", subject, wanted,
                              format_cpus(*limits.cpus))};
  }
  if ((verdict == CpuVerdict::kCrowded || (verdict == CpuVerdict::kEfficient && used > slots * 1.5)) &&
      more > slots) {
    return Advice{"--slots", fmt::format("{}", more),
                  fmt::format("{} had work for {:.2f} CPUs, with only {} asked for; or run fewer threads",
                              subject, wanted, slots)};
  }
  return std::nullopt;
}

std::optional<Advice> cpu_time_advice(const JobRecord& record) {
  const auto& limit = record.limits.cpu_time;
  if (record.reason != EndReason::kCpuTime || !is_set(limit)) {
    return std::nullopt;
  }
  return Advice{"--cpu-time", format_exactly(time_of_at_least(2 * *limit)),
                "it needed more than " + format_exactly(*limit)};
}

std::optional<Advice> node_advice(const JobRecord& record, const Need& need) {
  const auto working = std::ranges::count_if(record.node_usage, [&](const NodeUsage& node) {
    return cpus_wanted(node) > cpus_wanted(need.busiest) / 50 || node.gpu_utilization > 0.01;
  });
  if (!need.has_succeeded || cpus_wanted(need.busiest) < 0.25 || need.busiest.wall < kShortestForRates ||
      working == std::ssize(record.node_usage)) {
    return std::nullopt;
  }
  return Advice{
      "--nodes", std::to_string(working),
      fmt::format("only {} of its {} nodes did any work; `bridle launch` starts a program on all of them",
                  working, record.node_usage.size())};
}

std::optional<Advice> gpu_advice(const JobRecord& record, const Need& need) {
  const int64_t gpus = record.limits.gpus.value_or(0);
  const NodeUsage mean = mean_usage(record);
  if (!need.has_succeeded || gpus == 0 || !mean.gpu_utilization || mean.wall < 5s) {
    return std::nullopt;
  }
  const double busy = *mean.gpu_utilization;
  const auto enough = static_cast<int64_t>(std::ceil(static_cast<double>(gpus) * busy));
  if (busy > kMostlyUnused || enough >= gpus) {
    return std::nullopt;
  }
  return Advice{"--gpus", std::to_string(enough),
                enough == 0 ? fmt::format("no work was seen on its {}", counted(gpus, "GPU"))
                            : fmt::format("its {} GPUs were busy for {:.0f}% of the time", gpus, 100 * busy)};
}

}  // namespace

std::vector<Advice> advice_for(const JobRecord& record) {
  if (record.state != JobState::kEnded || !record.started_at) {
    return {};
  }
  const Need need = record.array ? need_of_array(record) : need_of_job(record);
  const auto cpus = cpu_advice(record, need);
  const bool has_fewer_cpus =
      cpus && cpus_wanted(need.busiest) < in_cpus(slots_of(record.limits)) * kMostlyUnused;
  std::vector<Advice> advice;
  for (const auto& each : {node_advice(record, need), cpus, memory_advice(need, record.limits),
                           time_advice(need, record.limits, has_fewer_cpus), cpu_time_advice(record),
                           gpu_advice(record, need)}) {
    if (each) {
      advice.push_back(*each);
    }
  }
  return advice;
}

}  // namespace bridle
