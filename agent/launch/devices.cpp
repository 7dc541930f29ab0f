#include "agent/launch/devices.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <filesystem>
#include <numeric>

#include "agent/launch/fault.h"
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

Paths with_shared_nodes(const DeviceSettings& site, const Paths& paths) {
  Paths all = paths;
  for (const auto& [path, instance] : site.instances) {
    if (has(paths, path)) {
      std::ranges::copy_if(instance.shared_nodes, std::back_inserter(all),
                           [&](const std::string& node) { return !has(all, node); });
    }
  }
  return all;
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
  for (const auto& other : core.jobs.unqueued()) {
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
  // Those of its last run were only what --gpus happened to give it.
  if (job.runtime.earlier_runs && limits.gpus >= std::ssize(named)) {
    std::erase_if(limits.devices, [&](const auto& path) { return has(named, path); });
    named.clear();
  }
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
  Paths denied = with_shared_nodes(site, all_managed(site));
  const Paths given = with_shared_nodes(site, limits.devices);
  std::erase_if(denied, [&](const auto& path) { return has(given, path); });
  return denied;
}

Status check_devices_exist(const DeviceSettings& site) {
  for (const std::string& path : denied_devices(site, {})) {
    if (!number_of(path)) {
      return fail("{} in [devices] is no device node yet; load its driver, or take it out of the settings",
                  path);
    }
  }
  return {};
}

Status install_device_filter(const cgroup::Group& group, const Paths& denied) {
  std::vector<DeviceNumber> numbers;
  for (const auto& path : denied) {
    const auto number = number_of(path);
    if (!number) {
      return Failure(as_nodes_error({path + " in [devices] has gone"}));
    }
    numbers.push_back(*number);
  }
  return numbers.empty() ? Status() : deny_devices(group.fd(), numbers);
}

std::set<std::string> devices_held_by(pid_t pid, const Paths& paths) {
  std::map<std::pair<bool, dev_t>, std::string> names;
  for (const auto& path : paths) {
    if (const auto device = number_of(path)) {
      names[{device->block, device->number}] = path;
    }
  }
  std::set<std::string> found;
  for (const char* links : {"fd", "map_files"}) {
    std::error_code error;
    for (std::filesystem::directory_iterator link(fmt::format("/proc/{}/{}", pid, links), error), end;
         !error && link != end && found.size() < names.size(); link.increment(error)) {
      if (const auto held = number_of(link->path()); held && names.contains({held->block, held->number})) {
        found.insert(names[{held->block, held->number}]);
      }
    }
  }
  return found;
}

Status check_holds_none(pid_t pid, const Paths& denied) {
  const auto held = denied.empty() ? std::set<std::string>() : devices_held_by(pid, denied);
  return held.empty()
             ? Status()
             : fail(
                   "process {} has {} open, which the job may not use; close it, or ask for it with --device",
                   pid, *held.begin());
}

std::optional<std::string> cuda_visible_devices(const DeviceSettings& site, const Limits& limits) {
  const Paths gpus = gpus_among(site, limits.devices);
  Paths indices;
  for (const std::string& gpu : gpus) {
    indices.push_back(site.instances.contains(gpu) ? site.instances.at(gpu).uuid
                                                   : std::to_string(indices.size()));
  }
  return site.gpus.empty() ? std::nullopt : std::optional(fmt::format("{}", fmt::join(indices, ",")));
}

}  // namespace bridle::agent
