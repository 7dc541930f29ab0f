#include "checkpoint/criu/restore_mounts.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <functional>

#include "checkpoint/images/mount_calls.h"
#include "checkpoint/isolation/isolation.h"
#include "checkpoint/survey/survey.h"
#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

// Only a process in a PID namespace can mount its /proc, or set its numbers.
Status among_processes_of(pid_t init, std::string_view what, const std::function<Status()>& work) {
  const Fd ours = TRY(open_file("/proc/self/ns/pid", O_RDONLY));
  const Fd theirs = TRY(open_file(fmt::format("/proc/{}/ns/pid", init), O_RDONLY));
  const pid_t child = setns(theirs.get(), CLONE_NEWPID) == 0 ? fork() : -1;
  if (child == 0) {
    _exit(work() ? 0 : 1);
  }
  int status = -1;
  if (setns(ours.get(), CLONE_NEWPID) != 0 || child < 0 || waitpid(child, &status, 0) < 0 || status != 0) {
    return fail("cannot {} for the job", what);
  }
  return {};
}

}  // namespace

Result<RestoreMounts> RestoreMounts::enter() {
  RestoreMounts mounts;
  mounts.callers_ = TRY(open_file("/proc/self/ns/mnt", O_RDONLY));
  TRY(copy_mounts());
  for (const Mount& mount : mounts_of(getpid())) {
    if (mount.options.find("nosymfollow") != std::string::npos) {
      mounts.always_guarded_.push_back(mount.point);
    }
  }
  return mounts;
}

RestoreMounts::~RestoreMounts() {
  if (callers_) {
    setns(callers_.get(), CLONE_NEWNS);
  }
}

Status RestoreMounts::give_own_terminals() {
  while (umount2("/dev/pts", MNT_DETACH) == 0) {
  }
  return mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "mode=600,ptmxmode=666") == 0
             ? Status()
             : fail_errno("cannot mount /dev/pts for the job");
}

Status RestoreMounts::guard(pid_t init) {
  hosts_proc_ = TRY(clone_mount(AT_FDCWD, "/proc"));
  TRY(among_processes_of(init, "mount /proc", mount_own_proc));
  TRY(set_following("/", AT_RECURSIVE, false));
  // CRIU reopens its descriptors through the links there.
  return set_following("/proc", 0, true);
}

Status RestoreMounts::unguard() const {
  TRY(attach_mount(hosts_proc_, "/proc"));
  TRY(set_following("/", AT_RECURSIVE, true));
  for (const auto& point : always_guarded_) {
    std::ignore = set_following(point, 0, false);
  }
  return {};
}

Status RestoreMounts::set_last_pid(pid_t init, pid_t last) {
  return among_processes_of(init, "set the process numbers", [last] { return give_next_process(last + 1); });
}

Status RestoreMounts::hand_over() {
  return umount2("/proc", MNT_DETACH) == 0 ? Status() : fail_errno("cannot give the job its own /proc");
}

}  // namespace bridle::checkpoint
