#include "bpf/host_activity.h"

#include <cstdlib>

#include "common/util/files.h"

namespace bridle {

Result<HostActivity> read_host_activity() {
  // user, nice, system, idle, iowait, irq, softirq and steal. The fields after them repeat part of those.
  constexpr size_t kTimeFields = 8;
  constexpr size_t kIdle = 3;
  constexpr size_t kIoWait = 4;
  const std::string stat = TRY(read_file("/proc/stat"));
  const auto times = split(keyed_text(stat, "cpu").value_or(""));
  HostActivity host{.cpus = sysconf(_SC_NPROCESSORS_ONLN)};
  if (times.size() < kTimeFields || getloadavg(host.load_averages.data(), 3) != 3) {
    return fail("/proc does not give the host's CPU times and load");
  }
  for (size_t field = 0; field < kTimeFields; ++field) {
    const int64_t ticks = to_number<int64_t>(times[field]).value_or(0);
    host.all_ticks += ticks;
    host.busy_ticks += field == kIdle || field == kIoWait ? 0 : ticks;
  }
  const auto tasks =
      keyed_number(stat, "procs_running").value_or(1) + keyed_number(stat, "procs_blocked").value_or(0);
  host.load = std::max<int64_t>(static_cast<int64_t>(tasks) - 1, 0);
  return host;
}

Result<HostMemory> read_host_memory() {
  const std::string text = TRY(read_file("/proc/meminfo"));
  const auto total = keyed_number(text, "MemTotal:");
  const auto available = keyed_number(text, "MemAvailable:");
  if (!total || !available) {
    return fail("/proc/meminfo does not give the host's memory");
  }
  return HostMemory{{static_cast<int64_t>(*total << 10)}, {static_cast<int64_t>(*available << 10)}};
}

}  // namespace bridle
