#include "agent/launch/guests.h"

#include <algorithm>

#include "agent/core/processes.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "enforce/cgroup/write_limits.h"

namespace bridle::agent {
namespace {

// As far as Slurm's job: "/slurm/uid_1000/job_7" on cgroup v1, "/system.slice/slurmstepd.scope/job_7" on v2.
// What lies beneath that may belong to the job's user.
std::optional<std::string> slurm_job_in(const std::string& path) {
  const size_t slurm = path.find("slurm");
  const size_t job = path.find("/job_", slurm);
  const size_t step = path.find("/step_", slurm);
  if (job == std::string::npos && step == std::string::npos) {
    return std::nullopt;
  }
  return path.substr(0, job < step ? path.find('/', job + 1) : step);
}

struct MountedCgroup {
  std::string mount;
  std::string path;

  [[nodiscard]] bool is_slurms() const {
    const auto job = slurm_job_in(path);
    return job && cgroup::only_root_controls(mount, *job);
  }
};

std::vector<MountedCgroup> cgroups_at(const cgroup::Layout& layout, const cgroup::Position& position) {
  std::vector<MountedCgroup> all = {{layout.directory(cgroup::Position()), position.unified}};
  for (const auto controller : cgroup::kControllers) {
    if (layout.on_v1(controller)) {
      all.push_back({layout.directory(controller, ""), position.of(controller)});
    }
  }
  return all;
}

}  // namespace

bool is_in_slurm_job(const cgroup::Position& position) {
  return slurm_job_in(position.unified) || std::ranges::any_of(position.controlled, [](const auto& path) {
           return slurm_job_in(path).has_value();
         });
}

bool is_held_by_slurm(const cgroup::Layout& layout, const cgroup::Position& position) {
  return is_in_slurm_job(position) &&
         std::ranges::any_of(cgroups_at(layout, position), &MountedCgroup::is_slurms);
}

Result<std::shared_ptr<const cgroup::Group>> place_for_guest(const cgroup::Layout& layout,
                                                             const cgroup::Position& caller) {
  for (const MountedCgroup& each : cgroups_at(layout, caller)) {
    if (!each.is_slurms() && !cgroup::only_root_controls(each.mount, each.path)) {
      return fail(
          "a job inside one of Slurm's stays beneath its caller's cgroups, and {}{} is a user's own; start "
          "it from the batch script or from srun",
          each.mount, printable(each.path));
    }
  }
  return cgroup::Group::visit(layout, caller);
}

std::vector<std::string> leave_to_slurm(const cgroup::Group& place, const Limits& asked, Limits& limits) {
  std::vector<std::string> notices;
  const auto leave = [&](std::string_view option, auto limit) {
    Limits alone;
    alone.*limit = limits.*limit;
    if (asked.*limit == Limits().*limit && !cgroup::check_enforceable(place, alone)) {
      limits.*limit = {};
      notices.push_back(fmt::format(
          "the site's --{} cannot be set beneath Slurm's cgroups, so Slurm's own limit holds", option));
    }
  };
  leave("cpus", &Limits::cpus);
  leave("cores", &Limits::cores);
  leave("mem", &Limits::memory);
  leave("pids", &Limits::pids);
  leave("io-rate", &Limits::io_rate);
  limits.swap = limits.memory || asked.swap ? limits.swap : std::nullopt;
  if (asked.gpus > 0 || !asked.devices.empty()) {
    notices.emplace_back("it has the devices that Slurm has granted, whatever --gpus and --device say");
  }
  limits.gpus.reset();
  limits.devices.clear();
  return notices;
}

std::optional<std::string> device_cgroup_of(pid_t pid) {
  constexpr std::string_view kDevices = ":devices:";
  const std::string listing = read_file(fmt::format("/proc/{}/cgroup", pid)).value_or("");
  for (const auto line : split(listing, "\n")) {
    if (const size_t at = line.find(kDevices); at != std::string_view::npos && at == line.find(':') &&
                                               line.find("slurm") != std::string_view::npos) {
      return fmt::format("/sys/fs/cgroup/devices{}", line.substr(at + kDevices.size()));
    }
  }
  return std::nullopt;
}

std::vector<std::string> v1_cgroups_of(const Core& core, const Job& job) {
  std::vector<std::string> directories = core.layout.v1_directories(job.runtime.position);
  if (job.runtime.origin.device_cgroup) {
    directories.push_back(*job.runtime.origin.device_cgroup);
  }
  return directories;
}

std::vector<std::string> relayed_streams(const Origin& origin) {
  std::vector<std::string> paths;
  if (origin.relay && reopen(*origin.relay)) {
    for (const int pipe : origin.relayed) {
      paths.push_back(pipe < 0 ? "" : fmt::format("/proc/{}/fd/{}", origin.relay->pid, pipe));
    }
  }
  return paths;
}

}  // namespace bridle::agent
