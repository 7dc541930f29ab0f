#include "common/model/efficiency.h"

#include <algorithm>
#include <cmath>

namespace bridle {
namespace {

constexpr double kNearlyAll = 0.8;

template <typename Quantity>
std::optional<double> share_used(const std::optional<Quantity>& used, const std::optional<Quantity>& limit) {
  if (!used || !limit || *limit <= Quantity() || *limit == Quantity::max()) {
    return std::nullopt;
  }
  return std::clamp(as_real(*used) / as_real(*limit), 0.0, 1.0);
}

NodeUsage mean_task(const TaskUsage& tasks) {
  const auto mean_time = [](const Spread& spread) {
    return spread.count > 0 ? std::optional(from_seconds(spread.mean())) : std::nullopt;
  };
  NodeUsage mean{.wall = mean_time(tasks.wall), .cpu = mean_time(tasks.cpu)};
  if (tasks.cpu.count > 0) {
    mean.cpu_wait = from_seconds(tasks.cpu_wait / static_cast<double>(tasks.cpu.count));
  }
  if (tasks.peak_memory.count > 0) {
    mean.peak_memory = Bytes{static_cast<int64_t>(tasks.peak_memory.mean())};
  }
  if (tasks.gpu_utilization.count > 0) {
    mean.gpu_utilization = tasks.gpu_utilization.mean();
  }
  return mean;
}

NodeUsage per_node(NodeUsage whole, int64_t nodes) {
  for (std::optional<Duration>* time : {&whole.cpu, &whole.cpu_wait}) {
    *time = *time ? std::optional(**time / std::max<int64_t>(nodes, 1)) : std::nullopt;
  }
  return whole;
}

// What counts against its limit: a job that runs again has its time afresh.
std::optional<Duration> charged_wall(const JobRecord& record) {
  const auto& wall = record.usage.wall;
  return wall ? std::optional(*wall - record.forgiven().wall) : std::nullopt;
}

}  // namespace

NodeUsage node_usage(std::string node, const Usage& usage) {
  return {.node = std::move(node),
          .wall = usage.wall,
          .cpu = usage.cpu,
          .cpu_wait = usage.cpu_wait,
          .peak_memory = usage.sampled.peak_memory,
          .gpu_utilization = usage.gpu.value_or(GpuUsage()).mean_utilization()};
}

NodeUsage mean_usage(const JobRecord& record) {
  return per_node(record.array ? mean_task(record.array->used) : node_usage("", record.usage),
                  record.node_count.value_or(1));
}

std::vector<NodeUsage> usage_by_node(const JobRecord& record) {
  if (record.node_count > 1 || record.array || !record.started_at || record.nodes.empty()) {
    return record.node_usage;
  }
  NodeUsage only = mean_usage(record);
  only.node = record.nodes.front();
  return {only};
}

NodeUsage usage_of_step(const StepRecord& totals, size_t nodes) {
  NodeUsage whole{.cpu = totals.cpu, .peak_memory = totals.peak_memory};
  if (totals.started_at && totals.ended_at) {
    whole.wall = *totals.ended_at - *totals.started_at;
  }
  return per_node(whole, static_cast<int64_t>(nodes));
}

Efficiency efficiency_of(const NodeUsage& used, const Limits& limits) {
  const auto slot_time =
      used.wall ? std::optional(scaled(*used.wall, in_cpus(slots_of(limits)))) : std::nullopt;
  return {.cpu = share_used(used.cpu, slot_time),
          .memory = share_used(used.peak_memory, limits.memory),
          .time = share_used(used.wall, limits.wall_time),
          .gpu = used.gpu_utilization};
}

Efficiency efficiency_of(const JobRecord& record) {
  Efficiency efficiency = efficiency_of(mean_usage(record), record.limits);
  if (!record.array) {
    efficiency.time = share_used(charged_wall(record), record.limits.wall_time);
  }
  return efficiency;
}

double cpus_used(const NodeUsage& used) {
  return used.cpu && used.wall > Duration(0) ? to_seconds(*used.cpu) / to_seconds(*used.wall) : 0;
}

double cpus_wanted(const NodeUsage& used) {
  return cpus_used(used) + cpus_used({.wall = used.wall, .cpu = used.cpu_wait});
}

const Event* throttle_event(const JobRecord& record) {
  const auto found = std::find_if(record.events.rbegin(), record.events.rend(), [](const Event& event) {
    return event.action == EventKind::kThrottle && !event.dry_run;
  });
  return found == record.events.rend() ? nullptr : &*found;
}

bool is_held_back_by_cores(const JobRecord& record) {
  const auto cores = static_cast<double>(record.limits.cores.size());
  return cores > 0 && cores < in_cpus(slots_of(record.limits)) &&
         cpus_used(mean_usage(record)) >= kNearlyAll * cores;
}

std::optional<CpuVerdict> cpu_verdict(const JobRecord& record) {
  const NodeUsage mean = mean_usage(record);
  if (!efficiency_of(mean, record.limits).cpu) {
    return std::nullopt;
  }
  const double slots = in_cpus(slots_of(record.limits));
  const double used = cpus_used(mean);
  const double wanted = cpus_wanted(mean);
  // Every thread that wakes waits a little.
  if (wanted - used < std::max(used / 3, 0.1) || wanted < slots / 4) {
    return wanted < slots / 2 ? CpuVerdict::kWasteful : CpuVerdict::kEfficient;
  }
  if (throttle_event(record) != nullptr || record.throttled_cpus || is_held_back_by_cores(record) ||
      used >= kNearlyAll * in_cpus(record.limits.cpus.value_or(Cpus::max()))) {
    return CpuVerdict::kThrottled;
  }
  if (used < kNearlyAll * slots) {
    return CpuVerdict::kStarved;
  }
  return std::round(wanted) > slots && wanted > slots * 1.5 ? CpuVerdict::kCrowded : CpuVerdict::kEfficient;
}

// Without BPF, the peak of a brief job may fall between two samples.
std::optional<Bytes> working_set(const JobRecord& record) {
  const SampledUsage& sampled = record.usage.sampled;
  if (!sampled.peak_memory || (record.sampler == "proc" && record.usage.wall < std::chrono::seconds(10))) {
    return std::nullopt;
  }
  // The page cache also has all that was only read or written, so it counts up to the largest resident size.
  const Bytes resident = sampled.largest_process.value_or(ProcessUsage()).memory.value_or(Bytes());
  const Bytes mapped = std::min(record.usage.cache.value_or(Bytes()), resident);
  return std::max(*sampled.peak_memory + mapped, resident) + sampled.peak_swap.value_or(Bytes());
}

bool ran_out_of_time(const JobRecord& record) {
  return record.reason == EndReason::kWallTime &&
         share_used(charged_wall(record), record.limits.wall_time) > 0.99;
}

void count_task(TaskUsage& used, const JobRecord& task) {
  const auto index = index_of(task.id);
  const Usage& usage = task.usage;
  if (!index || !usage.wall || !usage.cpu || task.reason == EndReason::kCancelled ||
      task.reason == EndReason::kLaunchFailed) {
    return;
  }
  // Only its last run from the beginning, with all the stretches that went on from an image.
  const Uncharged& counted = task.started_over;
  used.wall.add({*index, to_seconds(*usage.wall - counted.wall)});
  used.cpu.add({*index, to_seconds(*usage.cpu - counted.cpu * task.node_count.value_or(1))});
  // Waits are known only for all its runs together.
  used.cpu_wait += to_seconds(usage.cpu_wait.value_or(Duration(0))) *
                   share_used(std::optional(*usage.wall - counted.wall), usage.wall).value_or(0);
  if (const auto& peak = usage.sampled.peak_memory) {
    used.peak_memory.add({*index, as_real(*peak)});
  }
  if (const auto busy = usage.gpu.value_or(GpuUsage()).mean_utilization()) {
    used.gpu_utilization.add({*index, *busy});
  }
  used.largest_working_set = std::max(used.largest_working_set, working_set(task));
  used.out_of_memory += task.reason == EndReason::kMemory ? 1 : 0;
  used.out_of_time += ran_out_of_time(task) ? 1 : 0;
}

}  // namespace bridle
