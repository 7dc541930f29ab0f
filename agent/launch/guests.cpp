#include "agent/launch/guests.h"

#include <sys/epoll.h>

#include "agent/jobs/lifecycle.h"
#include "common/base/files.h"

namespace bridle {

// "/slurm/uid_1000/job_7/…" on cgroup v1, and "/system.slice/slurmstepd.scope/job_7/…" on v2.
bool is_in_slurm_job(const cgroup::Position& position) {
  const auto is_slurms = [](const std::string& path) {
    const size_t slurm = path.find("slurm");
    return slurm != std::string::npos && (path.find("/job_", slurm) != std::string::npos ||
                                          path.find("/step_", slurm) != std::string::npos);
  };
  return is_slurms(position.unified) || std::ranges::any_of(position.controlled, is_slurms);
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

std::vector<std::string> v1_cgroups_of(const Node& node, const Job& job) {
  std::vector<std::string> directories = node.layout.v1_directories(job.life.position);
  if (job.life.origin.device_cgroup) {
    directories.push_back(*job.life.origin.device_cgroup);
  }
  return directories;
}

void tether(Node& node, const JobPtr& job) {
  const Origin& origin = job->life.origin;
  const auto caller = origin.relay ? origin.relay : origin.foreground;
  if (!origin.guest || !caller || job->watches.host) {
    return;
  }
  const auto cut = while_alive(job, [&node](const JobPtr& orphan) {
    orphan->watches.host = {};
    carry_out(node, {.job = orphan->record.id,
                     .action = Action::kEnd,
                     .rule = "slurm",
                     .message = "the `bridle run` that held its place in Slurm's job has gone",
                     .grace = Duration(0)});
  });
  job->tether = reopen(*caller);
  job->watches.host =
      job->tether ? node.loop.on_ready(job->tether.get(), EPOLLIN, cut) : node.loop.after(Duration(0), cut);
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

}  // namespace bridle
