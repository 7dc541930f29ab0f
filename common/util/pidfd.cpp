#include "common/util/pidfd.h"

#include <poll.h>
#include <sys/syscall.h>

#include <csignal>

#include "common/util/files.h"

namespace bridle {

Result<Fd> open_pidfd(pid_t pid) {
  Fd fd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!fd) {
    return fail_errno("cannot find process {}", pid);
  }
  return fd;
}

Result<pid_t> pid_of(int pidfd) {
  const std::string info = TRY(read_file(fmt::format("/proc/self/fdinfo/{}", pidfd)));
  const auto pid = keyed_number(info, "Pid:");
  if (!pid || *pid == 0) {
    return fail_with_code(ESRCH, "cannot identify the process");
  }
  return static_cast<pid_t>(*pid);
}

Status queue_signal(int pidfd, int signal, int value) {
  siginfo_t info{};
  info.si_signo = signal;
  info.si_code = SI_QUEUE;
  info.si_int = value;
  return syscall(SYS_pidfd_send_signal, pidfd, signal, &info, 0) == 0
             ? Status()
             : fail_errno("cannot send signal {}", signal);
}

Status signal_process(int pidfd, int signal) {
  if (syscall(SYS_pidfd_send_signal, pidfd, signal, nullptr, 0) != 0) {
    return fail_errno("cannot send signal {}", signal);
  }
  return {};
}

bool has_exited(int pidfd) {
  pollfd watched{.fd = pidfd, .events = POLLIN};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace bridle
