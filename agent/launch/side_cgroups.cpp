#include "agent/launch/side_cgroups.h"

#include <csignal>
#include <thread>

#include "checkpoint/formats/paging_mark.h"
#include "common/util/cgroup_files.h"
#include "common/util/files.h"

namespace bridle::agent {
namespace {

constexpr Duration kFollowerPatience = std::chrono::seconds(15);

}  // namespace

std::string follower_cgroup(const Core& core, const cgroup::Position& job) {
  return core.layout.directory(job) + "-files";
}

Result<std::vector<Fd>> followers_namespaces(const Core& core, const Job& job) {
  const auto followers = cgroup_processes(follower_cgroup(core, job.runtime.position));
  if (followers.empty()) {
    return fail_with_code(EIO, "the process that was to follow its files has gone");
  }
  std::vector<Fd> spaces;
  for (const std::string_view kind : split(is_virtual_node(job) ? "net uts mnt" : "mnt")) {
    spaces.push_back(TRY(open_file(fmt::format("/proc/{}/ns/{}", followers.front(), kind), O_RDONLY)));
  }
  return spaces;
}

void signal_follower(const Core& core, const cgroup::Position& job, checkpoint::FollowerSignal signal) {
  for (const pid_t pid : cgroup_processes(follower_cgroup(core, job))) {
    kill(pid, signal);
  }
}

void stop_follower(const Core& core, const cgroup::Position& job) {
  const std::string directory = follower_cgroup(core, job);
  if (rmdir(directory.c_str()) == 0 || errno != EBUSY) {
    return;
  }
  signal_follower(core, job, checkpoint::kStopFollowing);
  // It may be waiting for a file server.
  const Instant deadline = instant_now() + kFollowerPatience;
  while (rmdir(directory.c_str()) != 0 && errno == EBUSY && instant_now() < deadline + kFollowerPatience) {
    if (instant_now() > deadline) {
      std::ignore = write_control(directory + "/cgroup.kill", "1");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

std::optional<std::string> paging_fault(const Core& core, const cgroup::Position& job) {
  return checkpoint::paging_mark(fmt::format("{}/{}", core.layout.directory(job), cgroup::kLeaf));
}

std::string gateway_cgroup(const Core& core, const cgroup::Position& job) {
  return core.layout.directory(job) + "-gateway";
}

void stop_gateway(const Core& core, const cgroup::Position& job) {
  const std::string directory = gateway_cgroup(core, job);
  const Instant deadline = instant_now() + kFollowerPatience;
  while (rmdir(directory.c_str()) != 0 && errno == EBUSY && instant_now() < deadline) {
    std::ignore = write_control(directory + "/cgroup.kill", "1");
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

cgroup::Position operation_position(cgroup::Position job) {
  constexpr std::string_view kSuffix = "-criu";
  job.unified += kSuffix;
  for (std::string& path : job.controlled) {
    path += kSuffix;
  }
  return job;
}

}  // namespace bridle::agent
