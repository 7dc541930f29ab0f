#include "enforce/cgroup/write_limits.h"

#include <libcgroup.h>

#include <algorithm>
#include <filesystem>
#include <functional>

#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "enforce/cgroup/inherited.h"
#include "enforce/cgroup/readings.h"

namespace bridle::cgroup {
namespace {

constexpr int64_t kCpuPeriodUsec = 100'000;
constexpr int64_t kLeastCpuQuotaUsec = 1'000;
constexpr int64_t kMostPids = 4 << 20;

struct Setting {
  Controller controller;
  std::string file;
  std::string value;
  // Whether the file's text shows that the value holds. By default it must be the value.
  std::function<bool(std::string_view)> holds;
};
using Settings = std::vector<Setting>;

void free_cgroup(::cgroup* handle) { cgroup_free(&handle); }

// A fresh object for each value, since libcgroup writes back all that an object holds.
Status write_through_libcgroup(const Group& job, const Setting& setting) {
  const Handle<::cgroup, free_cgroup> handle(
      cgroup_new_cgroup(job.position().of(setting.controller).c_str()));
  const std::string name = job.layout().name_of(setting.controller);
  auto* controller = handle ? cgroup_add_controller(handle.get(), name.c_str()) : nullptr;
  int error = controller == nullptr
                  ? ECGFAIL
                  : cgroup_add_value_string(controller, setting.file.c_str(), setting.value.c_str());
  if (error == 0) {
    error = cgroup_modify_cgroup(handle.get());
  }
  if (error != 0) {
    return fail("cannot set {} to {} in {}: {}", setting.file, setting.value,
                job.directory(setting.controller), cgroup_strerror(error));
  }
  return {};
}

Status write_verified(const Group& job, const Setting& setting) {
  TRY(write_through_libcgroup(job, setting));
  const std::string text = TRY(job.read(setting.controller, setting.file));
  if (setting.holds ? !setting.holds(trim(text)) : trim(text) != setting.value) {
    return fail("{} in {} was set to {}, but reads back as '{}'", setting.file,
                job.directory(setting.controller), setting.value, trim(text));
  }
  return {};
}

// The kernel keeps whole pages.
Setting memory_setting(std::string file, std::optional<Bytes> size, bool v1) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const std::string kept = std::to_string(size.value_or(Bytes::max()).count / page * page);
  return {Controller::kMemory, std::move(file), size || v1 ? kept : "max"};
}

void add_memory(const Group& job, const Limits& limits, Settings& settings) {
  const bool v1 = job.layout().on_v1(Controller::kMemory);
  settings.push_back(memory_setting(v1 ? "memory.limit_in_bytes" : "memory.max", limits.memory, v1));
  if (!accounts_for_swap(job)) {
    return;
  }
  if (!v1) {
    settings.push_back(memory_setting("memory.swap.max", limits.swap, v1));
    return;
  }
  // v1 limits memory and swap together, and that sum may never be under the memory limit.
  std::optional<Bytes> sum;
  if (limits.memory && limits.swap) {
    sum = *limits.memory + std::min(*limits.swap, Bytes::max() - *limits.memory);
  }
  const auto present =
      to_number<int64_t>(trim(job.read(Controller::kMemory, "memory.limit_in_bytes").value_or("")));
  const bool rising = limits.memory.value_or(Bytes::max()).count > present.value_or(0);
  settings.insert(settings.end() - (rising ? 1 : 0), memory_setting("memory.memsw.limit_in_bytes", sum, v1));
}

Setting cpu_cap(const Group& job, std::optional<Cpus> cpus) {
  const bool v1 = job.layout().on_v1(Controller::kCpu);
  if (cpus && v1) {
    // v1 refuses a quota above an ancestor's, which binds the job in any case.
    const auto above = cpu_cap_at(job.layout(), parent_path(job.position().of(Controller::kCpu)));
    cpus = std::min(*cpus, above.value_or(*cpus));
  }
  const std::string unlimited = v1 ? "-1" : "max";
  const std::string quota =
      cpus ? std::to_string(std::max(cpus->milli * kCpuPeriodUsec / 1000, kLeastCpuQuotaUsec)) : unlimited;
  return v1 ? Setting{Controller::kCpu, "cpu.cfs_quota_us", quota}
            : Setting{Controller::kCpu, "cpu.max", fmt::format("{} {}", quota, kCpuPeriodUsec)};
}

// v1 refuses a quota below a descendant's.
void lower_quotas_beneath(const std::string& directory, int64_t quota) {
  for (const std::string& name : list_directories(directory).value_or(std::vector<std::string>())) {
    const std::string child = fmt::format("{}/{}", directory, name);
    lower_quotas_beneath(child, quota);
    const std::string file = child + "/cpu.cfs_quota_us";
    if (to_number<int64_t>(trim(read_file(file).value_or(""))) > quota) {
      std::ignore = write_control(file, std::to_string(quota));
    }
  }
}

// One slot weighs as much as one ordinary cgroup or task, up to what the kernel can express.
Setting cpu_weight(const Group& job, Cpus slots) {
  if (job.layout().on_v1(Controller::kCpu)) {
    return {Controller::kCpu, "cpu.shares",
            std::to_string(std::clamp<int64_t>(slots.milli * 1024 / 1000, 2, 262'144))};
  }
  return {Controller::kCpu, "cpu.weight", std::to_string(std::clamp<int64_t>(slots.milli / 10, 1, 10'000))};
}

Setting cpuset(const Group& job, CoreList cores) {
  if (cores.empty()) {
    const bool v1 = job.layout().on_v1(Controller::kCpuset);
    cores = read_cores(job.directory(Controller::kCpuset) +
                       (v1 ? "/../cpuset.effective_cpus" : "/../cpuset.cpus.effective"));
  }
  return {Controller::kCpuset, "cpuset.cpus", format_cores(cores)};
}

// A disk with no limit has no line in these files.
void add_io(const Group& job, std::optional<Bytes> rate, Settings& settings) {
  const bool v1 = job.layout().on_v1(Controller::kIo);
  const std::string unlimited = v1 ? "0" : "max";
  const std::string amount = rate ? std::to_string(rate->count) : unlimited;
  const std::string rule = v1 ? amount : fmt::format("rbps={0} wbps={0}", amount);
  using Files = std::vector<const char*>;
  for (const auto& disk : disks()) {
    const auto holds = [=](std::string_view text) {
      const auto line = keyed_text(text, disk);
      return rate ? line && fmt::format("{} ", *line).starts_with(rule + " ") : !line;
    };
    for (const char* file :
         v1 ? Files{"blkio.throttle.read_bps_device", "blkio.throttle.write_bps_device"} : Files{"io.max"}) {
      settings.push_back({Controller::kIo, file, fmt::format("{} {}", disk, rule), holds});
    }
  }
}

Status require(const Group& place, Controller controller, std::string_view option) {
  if (place.has(controller)) {
    return {};
  }
  return fail(
      "--{0} cannot be enforced here: the {1} controller is not available in {2}; leave the option out, or "
      "have the administrator enable it there (`+{1}` in cgroup.subtree_control of the cgroups above) or run "
      "bridled under systemd",
      option, word_for(controller), place.layout().directory(place.position()));
}

Status check_swap(const Group& place, const Limits& limits) {
  TRY(require(place, Controller::kMemory, "swap"));
  if (!accounts_for_swap(place)) {
    return fail(
        "--swap cannot be enforced here: the kernel does not account for swap; leave the option out, or boot "
        "with swapaccount=1");
  }
  if (!limits.memory && place.layout().on_v1(Controller::kMemory)) {
    return fail(
        "--swap cannot be enforced here without --mem: cgroup v1 limits only their sum; add --mem, which a "
        "`swap` in the site's settings needs too");
  }
  return {};
}

Status check_cores(const Group& place, const CoreList& cores) {
  TRY(require(place, Controller::kCpuset, "cores"));
  const CoreList usable = usable_cores(place);
  if (!std::includes(usable.begin(), usable.end(), cores.begin(), cores.end())) {
    return fail("--cores {} cannot be given: choose among cores {}", format_cores(cores),
                format_cores(usable));
  }
  return {};
}

Status check_io(const Group& place) {
  TRY(require(place, Controller::kIo, "io-rate"));
  const bool v1 = place.layout().on_v1(Controller::kIo);
  if (!place.read(Controller::kIo, v1 ? "blkio.throttle.read_bps_device" : "io.max") || disks().empty()) {
    return fail(
        "--io-rate cannot be enforced here: it needs a local disk and a kernel with "
        "CONFIG_BLK_DEV_THROTTLING; leave the option out");
  }
  return {};
}

}  // namespace

std::vector<std::string> disks() {
  std::vector<std::string> numbers;
  std::error_code error;
  for (const auto& disk : std::filesystem::directory_iterator("/sys/block", error)) {
    const auto attribute = [&](const char* name) {
      return std::string(trim(read_file(disk.path() / name).value_or("")));
    };
    if (to_number(attribute("size")).value_or(0) > 0 && attribute("hidden") != "1") {
      numbers.push_back(attribute("dev"));
    }
  }
  return numbers;
}

bool accounts_for_swap(const Group& group) {
  const bool v1 = group.layout().on_v1(Controller::kMemory);
  const auto file =
      group.directory(Controller::kMemory) + (v1 ? "/memory.memsw.limit_in_bytes" : "/memory.swap.max");
  return access(file.c_str(), F_OK) == 0;
}

Status check_enforceable(const Group& place, const Limits& limits) {
  if (limits.cpus) {
    TRY(require(place, Controller::kCpu, "cpus"));
  }
  if (limits.memory) {
    TRY(require(place, Controller::kMemory, "mem"));
  }
  if (limits.swap) {
    TRY(check_swap(place, limits));
  }
  if (limits.pids) {
    TRY(require(place, Controller::kPids, "pids"));
  }
  if (!limits.cores.empty()) {
    TRY(check_cores(place, limits.cores));
  }
  return limits.io_rate ? check_io(place) : Status();
}

Status write_totals(const Group& parent, const Limits& limits) {
  TRY(check_enforceable(parent, {.cpus = limits.cpus, .memory = limits.memory}));
  Settings settings;
  if (parent.has(Controller::kCpu)) {
    settings.push_back(cpu_cap(parent, limits.cpus));
    if (const auto quota = to_number<int64_t>(settings.back().value); quota > 0) {
      lower_quotas_beneath(parent.directory(Controller::kCpu), *quota);
    }
  }
  if (parent.has(Controller::kMemory)) {
    add_memory(parent, limits, settings);
  }
  for (const auto& setting : settings) {
    TRY(write_verified(parent, setting));
  }
  return {};
}

Status write_limits(const Group& job, const Limits& limits, const std::optional<Limits>& previous) {
  const auto due = [&](Controller controller, auto member) {
    return job.has(controller) && (!previous || (*previous).*member != limits.*member);
  };
  Settings settings;
  if (due(Controller::kMemory, &Limits::memory) || due(Controller::kMemory, &Limits::swap)) {
    add_memory(job, limits, settings);
  }
  if (due(Controller::kCpu, &Limits::cpus)) {
    settings.push_back(cpu_cap(job, limits.cpus));
  }
  if (due(Controller::kCpu, &Limits::slots)) {
    settings.push_back(cpu_weight(job, limits.slots.value_or(Cpus::whole(1))));
  }
  if (due(Controller::kCpuset, &Limits::cores)) {
    settings.push_back(cpuset(job, limits.cores));
  }
  if (due(Controller::kPids, &Limits::pids)) {
    settings.push_back({Controller::kPids, "pids.max",
                        limits.pids ? std::to_string(std::min(*limits.pids, kMostPids)) : "max"});
  }
  if (due(Controller::kIo, &Limits::io_rate)) {
    add_io(job, limits.io_rate, settings);
  }
  for (const auto& setting : settings) {
    TRY(write_verified(job, setting));
  }
  return {};
}

}  // namespace bridle::cgroup
