#include "enforce/cgroup/readings.h"

#include <algorithm>

#include "common/text/unit_text.h"
#include "common/util/files.h"

namespace bridle::cgroup {
namespace {

// Memory is charged in batches, so a v1 cgroup at its limit can show a little less.
constexpr int64_t kChargeSlack = 256 << 10;

template <typename Unit>
std::optional<Unit> keyed(std::string_view text, std::string_view key) {
  const auto number = keyed_number(text, key);
  return number ? std::optional(Unit{static_cast<int64_t>(*number)}) : std::nullopt;
}

std::string text_of(const Group& job, Controller controller, std::string_view file) {
  return job.read(controller, file).value_or("");
}

std::optional<int64_t> number_in(const Group& job, std::string_view file) {
  return to_number<int64_t>(trim(text_of(job, Controller::kMemory, file)));
}

int64_t event_count(const Group& job, Controller controller, std::string_view file, std::string_view event) {
  return keyed<int64_t>(text_of(job, controller, file), event).value_or(0);
}

void read_memory(const Group& job, Usage& usage) {
  const bool v1 = job.layout().on_v1(Controller::kMemory);
  const std::string stat = text_of(job, Controller::kMemory, "memory.stat");
  const auto anonymous = keyed<Bytes>(stat, v1 ? "total_rss" : "anon");
  const auto shared = keyed<Bytes>(stat, v1 ? "total_shmem" : "shmem");
  // The kernel counts shared memory as cache.
  const auto file = keyed<Bytes>(stat, v1 ? "total_cache" : "file");
  if (anonymous && shared && file) {
    usage.memory = *anonymous + *shared;
    usage.cache = std::max(*file - *shared, Bytes{0});
  }
  if (v1) {
    usage.swap = keyed<Bytes>(stat, "total_swap");
  } else if (const auto swap = number_in(job, "memory.swap.current")) {
    usage.swap = Bytes{*swap};
  }
}

bool v1_counter_reached_limit(const Group& job, std::string_view counter) {
  const auto limit = number_in(job, fmt::format("{}.limit_in_bytes", counter));
  const auto highest = number_in(job, fmt::format("{}.max_usage_in_bytes", counter));
  return limit && highest && *highest >= *limit - kChargeSlack;
}

}  // namespace

void read_usage(const Group& job, Usage& usage) {
  const std::string stat = read_file("cpu.stat", job.fd()).value_or("");
  usage.cpu = keyed<Duration>(stat, "usage_usec");
  usage.user = keyed<Duration>(stat, "user_usec");
  usage.system = keyed<Duration>(stat, "system_usec");
  read_memory(job, usage);
}

std::optional<Duration> cpu_time(const Group& job) {
  return keyed<Duration>(read_file("cpu.stat", job.fd()).value_or(""), "usage_usec");
}

int64_t oom_kills(const Group& job) {
  const bool v1 = job.layout().on_v1(Controller::kMemory);
  return event_count(job, Controller::kMemory, v1 ? "memory.oom_control" : "main/memory.events", "oom_kill");
}

bool reached_memory_limit(const Group& job) {
  if (job.layout().on_v1(Controller::kMemory)) {
    return v1_counter_reached_limit(job, "memory") || v1_counter_reached_limit(job, "memory.memsw");
  }
  return event_count(job, Controller::kMemory, "memory.events.local", "oom") > 0;
}

Bytes kernel_memory(const Group& job) {
  if (job.layout().on_v1(Controller::kMemory)) {
    return {number_in(job, "memory.kmem.max_usage_in_bytes").value_or(0)};
  }
  const std::string stat = text_of(job, Controller::kMemory, "memory.stat");
  return keyed<Bytes>(stat, "kernel").value_or(Bytes{0}) + keyed<Bytes>(stat, "sock").value_or(Bytes{0});
}

int64_t refused_forks(const Group& job) {
  // Kernels differ on whether the limit's cgroup counts them, or the forking task's.
  return std::max(event_count(job, Controller::kPids, "pids.events", "max"),
                  event_count(job, Controller::kPids, "main/pids.events", "max"));
}

CoreList read_cores(const std::string& path) {
  return parse_cores(trim(read_file(path).value_or(""))).value_or(CoreList());
}

CoreList usable_cores(const Group& group) {
  const bool v1 = group.layout().on_v1(Controller::kCpuset);
  CoreList cores = read_cores(group.directory(Controller::kCpuset) +
                              (v1 ? "/cpuset.effective_cpus" : "/cpuset.cpus.effective"));
  return cores.empty() ? read_cores("/sys/devices/system/cpu/online") : cores;
}

}  // namespace bridle::cgroup
