#include "agent/launch/devices.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "bpf/device_filter.h"

namespace bridle::agent {
namespace {

using Paths = std::vector<std::string>;

bool has(const Paths& paths, const std::string& path) {
  return std::find(paths.begin(), paths.end(), path) != paths.end();
}

Paths all_managed(const DeviceSettings& site) {
  Paths paths = site.gpus;
  paths.insert(paths.end(), site.managed.begin(), site.managed.end());
  return paths;
}

Paths gpus_among(const DeviceSettings& site, Paths paths) {
  std::erase_if(paths, [&](const auto& path) { return !has(site.gpus, path); });
  return paths;
}

std::optional<DeviceNumber> number_of(const std::string& path) {
  // It may be any file that a process holds, so its server is not asked.
  struct statx status {};
  if (statx(AT_FDCWD, path.c_str(), AT_STATX_DONT_SYNC, STATX_TYPE, &status) != 0 ||
      (!S_ISCHR(status.stx_mode) && !S_ISBLK(status.stx_mode))) {
    return std::nullopt;
  }
  return DeviceNumber{.block = S_ISBLK(status.stx_mode),
                      .number = makedev(status.stx_rdev_major, status.stx_rdev_minor)};
}

// Those that the job's siblings have not taken.
Paths free_gpus(const Core& core, const Job& job) {
  const JobPtr parent = core.jobs.parent_of(job);
  if (parent) {
    return gpus_among(core.settings.devices, parent->record.limits.devices);
  }
  Paths free = core.settings.devices.gpus;
  for (const auto& other : core.jobs.all()) {
    if (other.get() != &job && other->phase() != Phase::kQueued && other->phase() != Phase::kEnded) {
      std::erase_if(free, [&](const auto& gpu) { return has(other->record.limits.devices, gpu); });
    }
  }
  return free;
}

}  // namespace

Status check_devices(const Settings& settings, const Identity& caller, const Job* parent, const Limits& asked,
                     Limits& limits) {
  if (parent != nullptr) {
    limits.devices = asked.devices;
    limits.gpus = asked.gpus;
  }
  if (limits.devices.empty() && limits.gpus.value_or(0) == 0) {
    limits.devices = parent != nullptr && !limits.gpus ? parent->record.limits.devices : Paths();
    return {};
  }
  const Paths offered = parent != nullptr ? parent->record.limits.devices : all_managed(settings.devices);
  const std::string_view source =
      parent != nullptr ? "the job that it would run inside has" : "this node manages";
  for (const auto& path : limits.devices) {
    if (!has(offered, path)) {
      return fail(
          "--device {} is not among the devices that {} ({}); devices that are not managed need no option",
          path, source, offered.empty() ? "none" : fmt::format("{}", fmt::join(offered, ", ")));
    }
    if (!number_of(path)) {
      return fail("--device {} is no device on this node now; have the administrator check its driver", path);
    }
  }
  const int64_t gpus = std::ssize(gpus_among(settings.devices, offered));
  if (limits.gpus > gpus) {
    return fail("--gpus {} is more than the {} that {}; ask for fewer, or have them listed under [devices]",
                *limits.gpus, gpus, source);
  }
  const bool needs_grant = parent == nullptr && (!asked.devices.empty() || asked.gpus.value_or(0) > 0);
  return !needs_grant ? Status() : authorise(settings.access, caller, Act::kUseDevices);
}

const DeviceSettings& devices_managed_for(const Settings& settings, const Job& job) {
  static const DeviceSettings kNone;
  return job.runtime.origin.guest ? kNone : settings.devices;
}

int64_t gpus_wanted(const DeviceSettings& site, const Limits& limits) {
  return std::max(limits.gpus.value_or(0), std::ssize(gpus_among(site, limits.devices)));
}

bool claim_gpus(const Core& core, Job& job) {
  Limits& limits = job.record.limits;
  Paths named = gpus_among(core.settings.devices, limits.devices);
  if (named.empty() && limits.gpus.value_or(0) == 0) {
    return true;
  }
  Paths free = free_gpus(core, job);
  const size_t named_and_free = std::erase_if(free, [&](const auto& gpu) { return has(named, gpu); });
  const int64_t more = std::max<int64_t>(limits.gpus.value_or(0) - std::ssize(named), 0);
  if (named_and_free < named.size() || std::ssize(free) < more) {
    return false;
  }
  limits.devices.insert(limits.devices.end(), free.begin(), free.begin() + more);
  return true;
}

Paths denied_devices(const DeviceSettings& site, const Limits& limits) {
  Paths denied = all_managed(site);
  std::erase_if(denied, [&](const auto& path) { return has(limits.devices, path); });
  return denied;
}

Status install_device_filter(const cgroup::Group& group, const Paths& denied) {
  std::vector<DeviceNumber> numbers;
  for (const auto& path : denied) {
    if (const auto number = number_of(path)) {
      numbers.push_back(*number);
    }
  }
  return numbers.empty() ? Status() : deny_devices(group.fd(), numbers);
}

Status check_holds_none(pid_t pid, const Paths& denied) {
  std::map<std::pair<bool, dev_t>, std::string> names;
  for (const auto& path : denied) {
    if (const auto device = number_of(path)) {
      names[{device->block, device->number}] = path;
    }
  }
  if (names.empty()) {
    return {};
  }
  for (const char* links : {"fd", "map_files"}) {
    std::error_code error;
    for (std::filesystem::directory_iterator link(fmt::format("/proc/{}/{}", pid, links), error), end;
         !error && link != end; link.increment(error)) {
      if (const auto held = number_of(link->path()); held && names.contains({held->block, held->number})) {
        return fail(
            "process {} has {} open, which the job may not use; close it, or ask for it with --device", pid,
            names[{held->block, held->number}]);
      }
    }
  }
  return {};
}

std::optional<std::string> cuda_visible_devices(const DeviceSettings& site, const Limits& limits) {
  std::vector<int> indices(gpus_among(site, limits.devices).size());
  std::iota(indices.begin(), indices.end(), 0);
  return site.gpus.empty() ? std::nullopt : std::optional(fmt::format("{}", fmt::join(indices, ",")));
}

}  // namespace bridle::agent
