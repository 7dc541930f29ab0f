#include "common/model/usage.h"

#include <algorithm>

namespace bridle {
namespace {

template <typename T>
void add(std::optional<T>& total, const std::optional<T>& part) {
  total = total && part ? std::optional(*total + *part) : std::nullopt;
}

void take_higher(std::optional<Bytes>& peak, const std::optional<Bytes>& other) {
  peak = peak && other ? std::max(peak, other) : std::nullopt;
}

void take_greater(std::optional<ProcessUsage>& process, const std::optional<ProcessUsage>& other,
                  auto figure) {
  if (other && (!process || (*other).*figure > (*process).*figure)) {
    process = other;
  }
}

void add_gpus(std::optional<GpuUsage>& total, const std::optional<GpuUsage>& part) {
  if (!total || !part) {
    total = total ? total : part;
    return;
  }
  total->sampled += part->sampled;
  total->busy += part->busy;
  take_higher(total->peak_memory, part->peak_memory);
  add(total->energy_joules, part->energy_joules);
}

}  // namespace

Usage with_earlier_runs(Usage usage, const std::optional<Usage>& earlier) {
  if (!earlier) {
    return usage;
  }
  for (const auto time : {&Usage::cpu, &Usage::user, &Usage::system, &Usage::wall, &Usage::suspended}) {
    add(usage.*time, (*earlier).*time);
  }
  usage.suspended_by_owner += earlier->suspended_by_owner;
  add_gpus(usage.gpu, earlier->gpu);
  if (earlier->cpu_wait) {
    usage.cpu_wait = usage.cpu_wait.value_or(Duration(0)) + *earlier->cpu_wait;
  }
  SampledUsage& now = usage.sampled;
  const SampledUsage& then = earlier->sampled;
  for (const auto count : {&Counters::minor_faults, &Counters::major_faults, &Counters::voluntary_switches,
                           &Counters::involuntary_switches}) {
    add(now.counters.*count, then.counters.*count);
  }
  add(now.counters.read, then.counters.read);
  add(now.counters.written, then.counters.written);
  add(now.processes, then.processes);
  add(now.memory_byte_seconds, then.memory_byte_seconds);
  take_higher(now.peak_memory, then.peak_memory);
  take_higher(now.peak_swap, then.peak_swap);
  take_greater(now.largest_process, then.largest_process, &ProcessUsage::memory);
  take_greater(now.busiest_process, then.busiest_process, &ProcessUsage::cpu);
  return usage;
}

}  // namespace bridle
