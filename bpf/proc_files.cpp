#include "bpf/proc_files.h"

#include <sys/stat.h>

#include <filesystem>

#include "common/base/files.h"

namespace bridle {
namespace {

// The fields of /proc/PID/stat, numbered as in proc(5).
enum StatField {
  kState = 3,
  kParent = 4,
  kMinorFaults = 10,
  kChildMinorFaults = 11,
  kMajorFaults = 12,
  kChildMajorFaults = 13,
  kUserTicks = 14,
  kSystemTicks = 15,
  kThreads = 20,
  kStartTicks = 22,
  kExitCode = 52,
};

std::optional<Bytes> keyed_bytes(std::string_view text, std::string_view key, int64_t unit = 1) {
  const auto number = keyed_number(text, key);
  return number ? std::optional(Bytes{static_cast<int64_t>(*number) * unit}) : std::nullopt;
}

std::optional<ProcessReading> parse_stat(pid_t pid, std::string_view text) {
  // The name may hold any character, brackets and spaces included.
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (open == std::string_view::npos || close == std::string_view::npos) {
    return std::nullopt;
  }
  const auto fields = split(text.substr(close + 1));
  if (fields.size() <= kExitCode - kState) {
    return std::nullopt;
  }
  const auto number = [&](StatField field) { return to_number<int64_t>(fields[field - kState]).value_or(0); };
  ProcessReading process;
  process.usage = {
      .pid = pid,
      .name = std::string(text.substr(open + 1, close - open - 1)),
      .cpu = Duration(std::chrono::seconds(number(kUserTicks) + number(kSystemTicks))) / sysconf(_SC_CLK_TCK),
      .parent_pid = static_cast<pid_t>(number(kParent)),
      .state = std::string(fields.front()),
      .threads = number(kThreads),
      .counters = {.minor_faults = number(kMinorFaults), .major_faults = number(kMajorFaults)}};
  process.start_ticks = number(kStartTicks);
  process.with_children = {.minor_faults = number(kMinorFaults) + number(kChildMinorFaults),
                           .major_faults = number(kMajorFaults) + number(kChildMajorFaults)};
  process.wait_status = static_cast<int>(number(kExitCode));
  return process;
}

void add_processes(const std::string& directory, std::set<pid_t>& pids) {
  const std::string listed = read_file(directory + "/cgroup.procs").value_or("");
  for (const std::string_view word : split(listed)) {
    // A process outside our PID namespace is listed as 0.
    if (const pid_t pid = to_number<pid_t>(word).value_or(0); pid != 0) {
      pids.insert(pid);
    }
  }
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
  auto process = parse_stat(pid, text_of("stat"));
  if (!process) {
    return std::nullopt;
  }
  constexpr int64_t kKibibyte = 1024;
  const std::string status = text_of("status");
  process->usage.memory = keyed_bytes(status, "VmRSS:", kKibibyte);
  process->peak_memory = keyed_bytes(status, "VmHWM:", kKibibyte);
  const std::string io = text_of("io");
  process->has_io = !io.empty();
  process->with_children.read_bytes = keyed_bytes(io, "read_bytes:").value_or(Bytes{}).count;
  process->with_children.written_bytes = keyed_bytes(io, "write_bytes:").value_or(Bytes{}).count;
  return process;
}

std::set<pid_t> list_processes(const std::string& directory) {
  std::set<pid_t> pids;
  std::vector<std::string> pending{directory};
  while (!pending.empty()) {
    const std::string next = std::move(pending.back());
    pending.pop_back();
    add_processes(next, pids);
    for (const std::string& child : list_directories(next).value_or(std::vector<std::string>())) {
      pending.push_back(fmt::format("{}/{}", next, child));
    }
  }
  return pids;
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
