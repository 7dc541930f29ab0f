#include "checkpoint/files/job_mounts.h"

#include <sys/wait.h>

#include <algorithm>
#include <thread>

#include "common/util/cgroup_files.h"

namespace bridle::checkpoint {
namespace {

constexpr Duration kServerPatience = std::chrono::seconds(5);

bool has_server(const Mount& mount) {
  constexpr auto kKinds =
      std::to_array<std::string_view>({"nfs", "fuse", "cifs", "ceph", "lustre", "gpfs", "beegfs"});
  return std::ranges::any_of(kKinds, [&](std::string_view kind) { return mount.type.starts_with(kind); });
}

}  // namespace

bool holds_programs(const Mount& mount) {
  return !is_within(mount.point, "/proc") && !is_within(mount.point, "/sys") && mount.type != "autofs" &&
         mount.type != "devtmpfs" && mount.type != "devpts";
}

bool holds_users_files(const Mount& mount) {
  return holds_programs(mount) && !mount.options.starts_with("ro");
}

bool is_nfs(const Mount& mount) { return mount.type == "nfs" || mount.type == "nfs4"; }

void mark_each(const std::vector<Mount>& mounts, const std::function<void(const Mount&)>& mark) {
  std::vector<pid_t> children;
  for (const Mount& mount : mounts) {
    const pid_t child = holds_programs(mount) && has_server(mount) ? fork() : -1;
    if (child > 0) {
      children.push_back(child);
      continue;
    }
    mark(mount);
    if (child == 0) {
      _exit(0);
    }
  }
  const auto reap_until = [&](Instant deadline) {
    while (!children.empty() && instant_now() < deadline) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      std::erase_if(children, [](pid_t child) { return waitpid(child, nullptr, WNOHANG) != 0; });
    }
  };
  reap_until(instant_now() + kServerPatience);
  for (const pid_t child : children) {
    kill(child, SIGKILL);
  }
  reap_until(instant_now() + std::chrono::seconds(1));
}

}  // namespace bridle::checkpoint
