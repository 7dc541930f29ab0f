#include "checkpoint/restore_mounts.h"

#include <checkpoint.pb-c.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "checkpoint/isolation.h"
#include "checkpoint/survey.h"
#include "common/base/files.h"
#include "common/proto/codec.h"

namespace bridle::checkpoint {
namespace {

// CRIU's magic numbers, and then the length of the one message. The inventory has one magic number fewer.
constexpr size_t kIdsHeader = 12;
constexpr size_t kInventoryHeader = 8;

struct NamespaceIds {
  std::optional<int64_t> mounts;

  static void fields(auto& self, auto&& field) { field("mnt_ns_id", self.mounts); }
};

Status set_following(const std::string& path, unsigned reach, bool follow) {
  mount_attr change{};
  (follow ? change.attr_clr : change.attr_set) = MOUNT_ATTR_NOSYMFOLLOW;
  return mount_setattr(AT_FDCWD, path.c_str(), reach, &change, sizeof(change)) == 0
             ? Status()
             : fail_errno("cannot change the job's mount {}", path);
}

// Only a process in a PID namespace can mount its /proc.
Status mount_proc_of(pid_t init) {
  const Fd ours = TRY(open_file("/proc/self/ns/pid", O_RDONLY));
  const Fd theirs = TRY(open_file(fmt::format("/proc/{}/ns/pid", init), O_RDONLY));
  const pid_t child = setns(theirs.get(), CLONE_NEWPID) == 0 ? fork() : -1;
  if (child == 0) {
    _exit(mount_own_proc() ? 0 : 1);
  }
  int status = -1;
  if (setns(ours.get(), CLONE_NEWPID) != 0 || child < 0 || waitpid(child, &status, 0) < 0 || status != 0) {
    return fail("cannot mount /proc for the job");
  }
  return {};
}

}  // namespace

// CRIU makes a namespace anew only if the job's differs from the one that the inventory gives as its own.
// protobuf-c keeps the fields that our schema leaves out.
Status leave_mounts_out(const std::string& images) {
  const std::string ids = TRY(read_file(fmt::format("{}/ids-{}.img", images, kInitPid)));
  const std::string inventory = TRY(read_file(images + "/inventory.img"));
  const auto job =
      codec::decode<NamespaceIds>(bridle__criu_ids__descriptor, ids.substr(std::min(kIdsHeader, ids.size())));
  const auto message = codec::unpack(bridle__criu_inventory__descriptor,
                                     inventory.substr(std::min(kInventoryHeader, inventory.size())));
  auto* own = message ? reinterpret_cast<Bridle__CriuInventory*>(message.get())->root_ids : nullptr;
  if (!job || !job->mounts || own == nullptr || own->has_mnt_ns_id == 0) {
    return fail("this CRIU writes images in a form that Bridle does not know");
  }
  own->mnt_ns_id = *job->mounts;
  const std::string packed = codec::pack(*message);
  const auto length = static_cast<uint32_t>(packed.size());
  std::string bytes = inventory.substr(0, kInventoryHeader - sizeof(length));
  bytes.append(reinterpret_cast<const char*>(&length), sizeof(length)).append(packed);
  return write_all(TRY(open_file(images + "/inventory.img", O_WRONLY | O_TRUNC)).get(), bytes);
}

Result<RestoreMounts> RestoreMounts::enter() {
  RestoreMounts mounts;
  mounts.callers_ = TRY(open_file("/proc/self/ns/mnt", O_RDONLY));
  TRY(copy_mounts());
  for (const auto& [point, options] : mounts_of(getpid())) {
    if (options.find("nosymfollow") != std::string::npos) {
      mounts.always_guarded_.push_back(point);
    }
  }
  return mounts;
}

RestoreMounts::~RestoreMounts() {
  if (callers_) {
    setns(callers_.get(), CLONE_NEWNS);
  }
}

Status RestoreMounts::guard(pid_t init) {
  hosts_proc_.reset(open_tree(AT_FDCWD, "/proc", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC));
  if (!hosts_proc_) {
    return fail_errno("cannot keep hold of /proc");
  }
  TRY(mount_proc_of(init));
  TRY(set_following("/", AT_RECURSIVE, false));
  // CRIU reopens its descriptors through the links there.
  return set_following("/proc", 0, true);
}

Status RestoreMounts::unguard() const {
  if (move_mount(hosts_proc_.get(), "", AT_FDCWD, "/proc", MOVE_MOUNT_F_EMPTY_PATH) != 0) {
    return fail_errno("cannot mount /proc again");
  }
  TRY(set_following("/", AT_RECURSIVE, true));
  for (const auto& point : always_guarded_) {
    std::ignore = set_following(point, 0, false);
  }
  return {};
}

Status RestoreMounts::hand_over() {
  return umount2("/proc", MNT_DETACH) == 0 ? Status() : fail_errno("cannot give the job its own /proc");
}

}  // namespace bridle::checkpoint
