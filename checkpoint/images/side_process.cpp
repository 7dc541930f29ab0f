#include "checkpoint/images/side_process.h"

#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <algorithm>

#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

void close_all_but(std::vector<int> kept) {
  std::ranges::sort(kept);
  int next = STDERR_FILENO + 1;
  for (const int descriptor : kept) {
    if (descriptor > next) {
      close_range(next, descriptor - 1, 0);
    }
    next = std::max(next, descriptor + 1);
  }
  close_range(next, ~0U, 0);
}

}  // namespace

sigset_t follower_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {kStopFollowing, kCutJournal, kYieldImages, kRetakeImages}) {
    sigaddset(&signals, signal);
  }
  return signals;
}

Result<pid_t> start_side_process(const Order& order, const char* name, std::vector<int> kept,
                                 const std::function<void()>& run) {
  const Fd cgroup = TRY(open_file(order.follower_cgroup, O_RDONLY | O_DIRECTORY));
  const sigset_t signals = follower_signals();
  sigset_t before;
  sigprocmask(SIG_BLOCK, &signals, &before);
  clone_args arguments{
      .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = static_cast<uint64_t>(cgroup.get())};
  const long pid = syscall(SYS_clone3, &arguments, sizeof(arguments));
  if (pid == 0) {
    prctl(PR_SET_NAME, name);
    close_all_but(std::move(kept));
    run();
    _exit(0);
  }
  sigprocmask(SIG_SETMASK, &before, nullptr);
  return pid > 0 ? Result<pid_t>(static_cast<pid_t>(pid)) : fail_errno("cannot start {}", name);
}

}  // namespace bridle::checkpoint
