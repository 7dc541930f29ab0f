#include "bpf/job_tally.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace bridle {
namespace {

int64_t signed_count(uint64_t count) { return static_cast<int64_t>(count); }
Bytes from_pages(uint64_t pages) { return {signed_count(pages) * getpagesize()}; }
Duration from_nanoseconds(uint64_t count) {
  return std::chrono::floor<Duration>(std::chrono::nanoseconds(count));
}
std::string_view name_of(const char* name) { return {name, strnlen(name, kNameSize)}; }

Counters counters_of(const TaskCounts& counts) {
  return {.minor_faults = counts.minor_faults,
          .major_faults = counts.major_faults,
          .voluntary_switches = counts.voluntary_switches,
          .involuntary_switches = counts.involuntary_switches,
          .read = Bytes{signed_count(counts.read_bytes)},
          .written = Bytes{signed_count(counts.written_bytes)}};
}

void add_counts(TaskCounts& sum, const TaskCounts& more) {
  sum.minor_faults += more.minor_faults;
  sum.major_faults += more.major_faults;
  sum.voluntary_switches += more.voluntary_switches;
  sum.involuntary_switches += more.involuntary_switches;
  sum.read_bytes += more.read_bytes;
  sum.written_bytes += more.written_bytes;
}

void offer(RecordHolder& holder, const TaskRow& process, uint64_t rank) {
  if (rank > holder.rank) {
    holder = {.rank = rank, .cpu_ns = process.cpu_ns, .peak_pages = process.peak_pages, .pid = process.pid};
    std::ranges::copy(process.name, std::begin(holder.name));
  }
}

std::optional<ProcessUsage> holder_of(const RecordHolder& holder) {
  if (holder.rank == 0) {
    return std::nullopt;
  }
  return ProcessUsage{.pid = static_cast<pid_t>(holder.pid),
                      .name = std::string(name_of(holder.name)),
                      .cpu = from_nanoseconds(holder.cpu_ns),
                      .memory = from_pages(holder.peak_pages)};
}

// From the bits of task_struct's state, as /proc reports them.
char state_letter(uint32_t state) {
  constexpr uint32_t kUninterruptible = 0x2;
  constexpr uint32_t kStopped = 0x4;
  constexpr uint32_t kTraced = 0x8;
  constexpr uint32_t kNoLoad = 0x400;
  if (state == 0) {
    return 'R';
  }
  if ((state & (kStopped | kTraced)) != 0) {
    return (state & kTraced) != 0 ? 't' : 'T';
  }
  return (state & (kUninterruptible | kNoLoad)) == kUninterruptible ? 'D' : 'S';
}

// A process is in the state of its most active thread.
bool is_more_active(uint32_t state, uint32_t other) {
  constexpr std::string_view kOrder = "RDTtS";
  return kOrder.find(state_letter(state)) < kOrder.find(state_letter(other));
}

double byte_seconds(const JobMemory& memory) {
  const auto now = std::chrono::floor<std::chrono::milliseconds>(instant_now().time_since_epoch());
  const int64_t since_change = std::max<int64_t>(now.count() - signed_count(memory.changed_ms), 0);
  const int64_t pages = std::max<int64_t>(signed_count(memory.pages), 0);
  return static_cast<double>(memory.page_milliseconds + pages * since_change) * getpagesize() /
         std::milli::den;
}

bool was_sampled_throughout(const JobTotals& job, const SharedSettings& settings) {
  // An allocation may have only its steps' processes, or none.
  const bool is_known =
      job.memory.address != 0 || job.memory.peak_pages > 0 || (job.memory.group != 0 && job.processes == 0);
  return is_known && settings.sampling_since_ns != 0 && settings.sampling_since_ns <= job.watched_ns;
}

SampledUsage usage_of(const JobTotals& job, const SharedSettings& settings) {
  SampledUsage usage{.oom_victim = holder_of(job.oom_victim)};
  if ((job.flags & kJobWatchedLate) != 0) {
    return usage;
  }
  usage.processes = job.processes;
  usage.counters = counters_of(job.exited);
  usage.largest_process = holder_of(job.largest);
  usage.busiest_process = holder_of(job.busiest);
  if (was_sampled_throughout(job, settings)) {
    usage.peak_memory = from_pages(job.memory.peak_pages);
    usage.memory_byte_seconds = byte_seconds(job.memory);
    if ((job.flags & kJobSwapAccounted) != 0) {
      usage.peak_swap = from_pages(job.memory.peak_swap_pages);
    }
  }
  return usage;
}

}  // namespace

std::optional<LeaderExit> leader_exit_of(const ExitStatus& status) {
  if (status.time_ns == 0) {
    return std::nullopt;
  }
  return LeaderExit{.wait_status = status.wait_status, .time = Instant(from_nanoseconds(status.time_ns))};
}

JobTally::JobTally(const JobTotals& totals) : totals_(totals) { processes_.reserve(totals.live_processes); }

void JobTally::add(const TaskRow& row) {
  const bool alive = (row.flags & kRowAlive) != 0;
  if ((row.flags & kRowInTotals) == 0) {
    add_counts(totals_.exited, row.counts);
  }
  if ((row.flags & kRowOnlyThread) != 0) {
    add_process(row, alive ? 1 : 0);
    return;
  }
  Threaded& process = threaded_[row.pid];
  TaskRow& sum = process.sum;
  sum.pid = row.pid;
  sum.flags |= row.flags;
  sum.cpu_ns += row.cpu_ns;
  sum.pages = std::max(sum.pages, row.pages);
  sum.peak_pages = std::max(sum.peak_pages, row.peak_pages);
  add_counts(sum.counts, row.counts);
  if ((row.flags & kRowMainThread) != 0) {
    sum.parent_pid = row.parent_pid;
    std::ranges::copy(row.name, std::begin(sum.name));
  }
  if (alive && (process.threads++ == 0 || is_more_active(row.state, sum.state))) {
    sum.state = row.state;
  }
}

void JobTally::add_process(const TaskRow& row, int64_t threads) {
  if (threads == 0) {
    return;
  }
  offer(totals_.largest, row, row.peak_pages);
  offer(totals_.busiest, row, row.cpu_ns);
  ProcessUsage& process = processes_.emplace_back();
  process.pid = row.pid;
  process.name = name_of(row.name);
  process.cpu = from_nanoseconds(row.cpu_ns);
  process.memory = from_pages(row.pages);
  process.parent_pid = row.parent_pid;
  process.state.emplace(1, state_letter(row.state));
  process.threads = threads;
  process.counters = counters_of(row.counts);
}

Measurement JobTally::finish(const SharedSettings& settings) && {
  for (const auto& [pid, process] : threaded_) {
    // Without its main thread, the rows are of a process that has a row already, or that began mid-sweep.
    if ((process.sum.flags & kRowMainThread) != 0) {
      add_process(process.sum, process.threads);
    }
  }
  return {.usage = usage_of(totals_, settings), .live_processes = std::move(processes_)};
}

}  // namespace bridle
