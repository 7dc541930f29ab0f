#include "checkpoint/images/mount_calls.h"

#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>

namespace bridle::checkpoint {

Result<Fd> clone_mount(int directory, const std::string& path) {
  Fd mount(static_cast<int>(
      syscall(SYS_open_tree, directory, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH)));
  return mount ? Result<Fd>(std::move(mount)) : fail_errno("cannot copy a mount");
}

Status attach_mount(const Fd& mount, const std::string& path) {
  return syscall(SYS_move_mount, mount.get(), "", AT_FDCWD, path.c_str(), MOVE_MOUNT_F_EMPTY_PATH) == 0
             ? Status()
             : fail_errno("cannot mount {}", path);
}

Status set_following(const std::string& path, unsigned reach, bool follow) {
  mount_attr change{};
  (follow ? change.attr_clr : change.attr_set) = MOUNT_ATTR_NOSYMFOLLOW;
  return syscall(SYS_mount_setattr, AT_FDCWD, path.c_str(), reach, &change, sizeof(change)) == 0
             ? Status()
             : fail_errno("cannot change the job's mount {}", path);
}

}  // namespace bridle::checkpoint
