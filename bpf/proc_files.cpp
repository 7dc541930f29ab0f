#include "bpf/proc_files.h"

#include <sys/stat.h>

#include <filesystem>

#include "common/util/files.h"
#include "common/util/process_stat.h"

namespace bridle {
namespace {

std::optional<Bytes> keyed_bytes(std::string_view text, std::string_view key, int64_t unit = 1) {
  const auto number = keyed_number(text, key);
  return number ? std::optional(Bytes{static_cast<int64_t>(*number) * unit}) : std::nullopt;
}

ProcessReading reading_of(pid_t pid, const ProcessStat& stat) {
  using enum ProcessStat::Field;
  const std::chrono::seconds ticks(stat.number(kUserTicks) + stat.number(kSystemTicks));
  ProcessReading process;
  process.usage = {
      .pid = pid,
      .name = stat.name,
      .cpu = Duration(ticks) / sysconf(_SC_CLK_TCK),
      .parent_pid = static_cast<pid_t>(stat.number(kParent)),
      .state = std::string(1, stat.state),
      .threads = stat.number(kThreads),
      .counters = {.minor_faults = stat.number(kMinorFaults), .major_faults = stat.number(kMajorFaults)}};
  process.start_ticks = stat.number(kStartTicks);
  process.with_children = {.minor_faults = stat.number(kMinorFaults) + stat.number(kChildMinorFaults),
                           .major_faults = stat.number(kMajorFaults) + stat.number(kChildMajorFaults)};
  process.wait_status = static_cast<int>(stat.number(kExitCode));
  return process;
}

}  // namespace

Inherited& Inherited::operator+=(const Inherited& other) {
  minor_faults += other.minor_faults;
  major_faults += other.major_faults;
  read_bytes += other.read_bytes;
  written_bytes += other.written_bytes;
  return *this;
}

std::optional<ProcessReading> read_process(pid_t pid) {
  const auto directory = open_file(fmt::format("/proc/{}", pid), O_PATH | O_DIRECTORY);
  if (!directory) {
    return std::nullopt;
  }
  const auto text_of = [&](const char* name) { return read_file(name, directory->get()).value_or(""); };
  const auto stat = ProcessStat::read("stat", directory->get());
  if (!stat) {
    return std::nullopt;
  }
  ProcessReading process = reading_of(pid, *stat);
  constexpr int64_t kKibibyte = 1024;
  const std::string status = text_of("status");
  process.usage.memory = keyed_bytes(status, "VmRSS:", kKibibyte);
  process.peak_memory = keyed_bytes(status, "VmHWM:", kKibibyte);
  const std::string io = text_of("io");
  process.has_io = !io.empty();
  process.with_children.read_bytes = keyed_bytes(io, "read_bytes:").value_or(Bytes{}).count;
  process.with_children.written_bytes = keyed_bytes(io, "write_bytes:").value_or(Bytes{}).count;
  return process;
}

std::optional<MemoryReading> read_memory(const std::string& directory) {
  const std::string text = read_file(directory + "/memory.stat").value_or("");
  if (const auto anonymous = keyed_bytes(text, "total_rss")) {
    return MemoryReading{.memory = *anonymous + keyed_bytes(text, "total_shmem").value_or(Bytes{}),
                         .swap = keyed_bytes(text, "total_swap")};
  }
  if (const auto anonymous = keyed_bytes(text, "anon")) {
    const auto swap = to_number<int64_t>(trim(read_file(directory + "/memory.swap.current").value_or("")));
    return MemoryReading{.memory = *anonymous + keyed_bytes(text, "shmem").value_or(Bytes{}),
                         .swap = swap ? std::optional(Bytes{*swap}) : std::nullopt};
  }
  return std::nullopt;
}

std::string path_in_hierarchy(const std::string& directory) {
  const auto device_of = [](const std::filesystem::path& path) {
    struct stat status {};
    return stat(path.c_str(), &status) == 0 ? status.st_dev : 0;
  };
  std::filesystem::path mount = directory;
  while (mount.has_relative_path() && device_of(mount.parent_path()) == device_of(mount)) {
    mount = mount.parent_path();
  }
  return directory.substr(std::min(mount.native().size(), directory.size()));
}

}  // namespace bridle
