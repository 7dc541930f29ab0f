#include "bpf/proc_history.h"

#include <algorithm>

namespace bridle {
namespace {

bool has(const JobReading& reading, const ProcessReading& process) {
  const auto found = reading.processes.find(process.usage.pid);
  return found != reading.processes.end() && found->second.start_ticks == process.start_ticks;
}

// A process whose main thread alone has exited shows as a zombie too.
bool is_zombie(const ProcessUsage& process) { return process.state == "Z" && process.threads <= 1; }

template <typename T>
void raise_to(std::optional<T>& figure, const T& value) {
  figure = std::max(figure.value_or(value), value);
}

}  // namespace

void ProcHistory::add(JobReading reading) {
  if (reading.time < last_.time) {
    return;
  }
  add_memory(reading);
  add_departures(reading);
  for (const auto& [pid, process] : reading.processes) {
    add_process(process);
  }
  if (!reading.leader_exit) {
    reading.leader_exit = last_.leader_exit;
  }
  last_ = std::move(reading);
  update_counters();
}

void ProcHistory::add(const OomKill& kill, bool in_cgroup) {
  auto& victim = usage_.oom_victim;
  if (victim && victim->pid == kill.victim.pid) {
    victim->memory = std::max(victim->memory, kill.victim.memory);
  } else if (!victim && (in_cgroup || last_.processes.contains(kill.victim.pid))) {
    victim = kill.victim;
  }
}

Measurement ProcHistory::measurement(bool with_peaks) const {
  Measurement measurement{.usage = usage_, .leader_exit = last_.leader_exit};
  if (!with_peaks) {
    measurement.usage.peak_memory.reset();
    measurement.usage.peak_swap.reset();
    measurement.usage.memory_byte_seconds.reset();
  }
  for (const auto& [pid, process] : last_.processes) {
    if (!is_zombie(process.usage)) {
      measurement.live_processes.push_back(process.usage);
    }
  }
  return measurement;
}

void ProcHistory::add_memory(const JobReading& reading) {
  // An empty cgroup says nothing of what the job held while it ran, and neither does a zero from the kernel's
  // batched statistics.
  const bool running = std::ranges::any_of(reading.processes,
                                           [](const auto& entry) { return !is_zombie(entry.second.usage); });
  if (!reading.memory || !running || reading.memory->memory == Bytes{}) {
    return;
  }
  raise_to(usage_.peak_memory, reading.memory->memory);
  if (reading.memory->swap) {
    raise_to(usage_.peak_swap, *reading.memory->swap);
  }
  if (last_.memory) {
    const double mean = static_cast<double>((last_.memory->memory + reading.memory->memory).count) / 2;
    usage_.memory_byte_seconds =
        usage_.memory_byte_seconds.value_or(0) + mean * to_seconds(reading.time - last_.time);
  }
}

// A process whose parent is in the job reappears in that parent's totals of its children.
void ProcHistory::add_departures(const JobReading& reading) {
  for (const auto& [pid, process] : last_.processes) {
    if (!has(reading, process) && !last_.processes.contains(process.usage.parent_pid.value_or(0))) {
      departed_ += process.with_children;
    }
  }
}

void ProcHistory::add_process(const ProcessReading& process) {
  if (!has(last_, process)) {
    usage_.processes = usage_.processes.value_or(0) + 1;
  }
  ProcessUsage named{.pid = process.usage.pid,
                     .name = process.usage.name,
                     .cpu = process.usage.cpu,
                     .memory = process.peak_memory};
  auto& largest = usage_.largest_process;
  auto& busiest = usage_.busiest_process;
  if (named.memory && (!largest || named.memory >= largest->memory)) {
    largest = named;
  }
  if (busiest && busiest->pid == named.pid) {
    named.memory = std::max(named.memory, busiest->memory);  // a zombie has none
  }
  if (!busiest || named.cpu >= busiest->cpu) {
    busiest = std::move(named);
  }
}

// The sum dips while a child has exited and is not yet reaped, so each figure keeps its highest value.
void ProcHistory::update_counters() {
  if (!usage_.processes) {
    return;
  }
  Inherited sum = departed_;
  bool has_io = usage_.counters.read.has_value();
  for (const auto& [pid, process] : last_.processes) {
    sum += process.with_children;
    has_io = has_io || process.has_io;
  }
  raise_to(usage_.counters.minor_faults, sum.minor_faults);
  raise_to(usage_.counters.major_faults, sum.major_faults);
  if (has_io) {
    raise_to(usage_.counters.read, Bytes{sum.read_bytes});
    raise_to(usage_.counters.written, Bytes{sum.written_bytes});
  }
}

}  // namespace bridle
