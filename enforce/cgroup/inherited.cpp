#include "enforce/cgroup/inherited.h"

#include <algorithm>

#include "common/text/unit_text.h"
#include "common/util/cgroup_files.h"
#include "common/util/files.h"
#include "enforce/cgroup/readings.h"

namespace bridle::cgroup {
namespace {

// v1 shows "no limit" as a number near the largest.
constexpr int64_t kV1Unlimited = int64_t{1} << 62;

template <typename Unit>
void tighten(std::optional<Unit>& limit, std::optional<int64_t> found) {
  if (found && *found >= 0 && *found < kV1Unlimited) {
    limit = std::min(limit.value_or(Unit{*found}), Unit{*found});
  }
}

std::string text_in(const std::string& directory, std::string_view file) {
  return read_file(fmt::format("{}/{}", directory, file)).value_or("");
}

std::optional<int64_t> limit_in(const std::string& directory, std::string_view file) {
  return to_number<int64_t>(trim(text_in(directory, file)));
}

void inherit_memory(const std::string& directory, bool v1, Limits& limits) {
  if (!v1) {
    tighten(limits.memory, limit_in(directory, "memory.max"));
    tighten(limits.memory, limit_in(directory, "memory.high"));
    tighten(limits.swap, limit_in(directory, "memory.swap.max"));
    return;
  }
  const auto memory = limit_in(directory, "memory.limit_in_bytes");
  const auto with_swap = limit_in(directory, "memory.memsw.limit_in_bytes");
  tighten(limits.memory, memory);
  if (memory && with_swap && *with_swap < kV1Unlimited) {
    tighten(limits.swap, *with_swap - *memory);
  }
}

void add_cpu(const std::string& directory, bool v1, Limits& limits) {
  const std::string text =
      v1 ? text_in(directory, "cpu.cfs_quota_us") + text_in(directory, "cpu.cfs_period_us")
         : text_in(directory, "cpu.max");
  const auto words = split(text);
  if (words.size() != 2) {
    return;
  }
  const auto quota = to_number<int64_t>(words[0]).value_or(0);
  const auto period = to_number<int64_t>(words[1]).value_or(0);
  if (quota > 0 && period > 0) {
    tighten(limits.cpus, quota * 1000 / period);
  }
}

// The lowest rate of any disk, in either direction.
void inherit_io(const std::string& directory, bool v1, Limits& limits) {
  const std::string text = v1 ? text_in(directory, "blkio.throttle.read_bps_device") +
                                    text_in(directory, "blkio.throttle.write_bps_device")
                              : text_in(directory, "io.max");
  for (const auto word : split(text)) {
    if (v1) {
      tighten(limits.io_rate, to_number<int64_t>(word));
    } else if (word.starts_with("rbps=") || word.starts_with("wbps=")) {
      tighten(limits.io_rate, to_number<int64_t>(word.substr(word.find('=') + 1)));
    }
  }
}

// Walks up from `path`, and stops short of the first cgroup that also holds `kept`.
void add_upwards(const Layout& layout, Controller controller, std::string path, const std::string* kept,
                 Limits& limits) {
  const bool v1 = layout.on_v1(controller);
  for (; kept == nullptr || !is_within(*kept, path); path = parent_path(path)) {
    const std::string directory = layout.directory(controller, path);
    if (controller == Controller::kMemory) {
      inherit_memory(directory, v1, limits);
    } else if (controller == Controller::kCpu) {
      add_cpu(directory, v1, limits);
    } else if (controller == Controller::kPids) {
      tighten(limits.pids, limit_in(directory, "pids.max"));
    } else if (controller == Controller::kIo) {
      inherit_io(directory, v1, limits);
    }
    if (path.empty()) {
      return;
    }
  }
}

CoreList cores_at(const Layout& layout, std::string path) {
  const auto* file = layout.on_v1(Controller::kCpuset) ? "/cpuset.effective_cpus" : "/cpuset.cpus.effective";
  // On v2, only cgroups that were given the controller have the file.
  for (;; path = parent_path(path)) {
    CoreList cores = read_cores(layout.directory(Controller::kCpuset, path) + file);
    if (!cores.empty() || path.empty()) {
      return cores;
    }
  }
}

}  // namespace

Result<Limits> limits_left_behind(const Position& origin, const Group& destination) {
  const Layout& layout = destination.layout();
  Limits limits;
  for (const auto controller : kControllers) {
    add_upwards(layout, controller, origin.of(controller), &destination.position().of(controller), limits);
  }
  if (layout.on_v1(Controller::kIo)) {
    // A v1 throttle does not reach down to children, so it is shed even beneath its own cgroup.
    inherit_io(layout.directory(Controller::kIo, origin.of(Controller::kIo)), true, limits);
  }
  const CoreList had = cores_at(layout, origin.of(Controller::kCpuset));
  const CoreList offered = usable_cores(destination);
  if (!had.empty() && !std::includes(had.begin(), had.end(), offered.begin(), offered.end())) {
    std::set_intersection(had.begin(), had.end(), offered.begin(), offered.end(),
                          std::back_inserter(limits.cores));
    if (limits.cores.empty()) {
      return fail(
          "the caller is confined to cores {}, and the agent's jobs to {}; start the agent with more cores",
          format_cores(had), format_cores(offered));
    }
  }
  return limits;
}

Limits limits_at(const Layout& layout, const Position& position) {
  Limits limits;
  for (const auto controller : kControllers) {
    add_upwards(layout, controller, position.of(controller), nullptr, limits);
  }
  limits.cores = cores_at(layout, position.of(Controller::kCpuset));
  return limits;
}

std::vector<Enclosure> memory_enclosures(const Layout& layout, std::string path) {
  const bool v1 = layout.on_v1(Controller::kMemory);
  std::vector<Enclosure> enclosures;
  for (;; path = parent_path(path)) {
    const std::string directory = layout.directory(Controller::kMemory, path);
    Limits limits;
    inherit_memory(directory, v1, limits);
    if (limits.memory) {
      const std::string stat = text_in(directory, "memory.stat");
      const uint64_t held = keyed_number(stat, v1 ? "total_rss" : "anon").value_or(0) +
                            keyed_number(stat, v1 ? "total_shmem" : "shmem").value_or(0);
      enclosures.push_back({path.empty() ? "/" : path, *limits.memory, {static_cast<int64_t>(held)}});
    }
    if (path.empty()) {
      return enclosures;
    }
  }
}

std::optional<Cpus> cpu_cap_at(const Layout& layout, const std::string& path) {
  Limits limits;
  add_upwards(layout, Controller::kCpu, path, nullptr, limits);
  return limits.cpus;
}

}  // namespace bridle::cgroup
