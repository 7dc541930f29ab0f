#include "agent/launch/helper_process.h"

#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

#include "common/proto/framing.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "common/util/programs.h"

namespace bridle::agent {
namespace {

constexpr int kDyingMsec = 5'000;

struct HelperStart {
  const char* name;
  int program;
  int socket;
};

// The child of a process with threads, whose memory it may share: nothing here may allocate or lock.
[[noreturn]] void exec_helper(const HelperStart& how) {
  const auto [name, program, socket] = how;
  const int kept_program = fcntl(program, F_DUPFD_CLOEXEC, kHelperSocket + 1);
  const int kept_socket = fcntl(socket, F_DUPFD_CLOEXEC, kHelperSocket + 1);
  const int null = open("/dev/null", O_RDWR);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    dup2(null, stream);
  }
  dup2(kept_socket, kHelperSocket);
  close_range(kHelperSocket + 1, ~0U, CLOSE_RANGE_CLOEXEC);
  for (int signal = 1; signal < NSIG; ++signal) {
    std::ignore = std::signal(signal, SIG_DFL);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  std::array<const char*, 2> words = {name, nullptr};
  syscall(SYS_execveat, kept_program, "", words.data(), &words[1], AT_EMPTY_PATH);
  _exit(kExitRefused);
}

int exec_with_low_descriptors(void* start) {
  const auto& how = *static_cast<const HelperStart*>(start);
  if (close_range(std::max(how.program, how.socket) + 1, ~0U, CLOSE_RANGE_UNSHARE) != 0) {
    _exit(kExitRefused);
  }
  exec_helper(how);
}

// A fork would copy the agent's memory and descriptors, which grow with its jobs. This child shares both, and
// then copies only the descriptors up to its own. The agent has no signal handler that could run in it.
pid_t start_without_copying(HelperStart how) {
  alignas(16) std::array<char, 32 << 10> stack;
  return clone(exec_with_low_descriptors, stack.end(), CLONE_VM | CLONE_FILES | CLONE_VFORK | SIGCHLD, &how);
}

pid_t start_in_cgroup(const HelperStart& how, int cgroup_fd) {
  clone_args arguments{
      .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = static_cast<uint64_t>(cgroup_fd)};
  const auto pid = static_cast<pid_t>(syscall(SYS_clone3, &arguments, sizeof(arguments)));
  if (pid == 0) {
    exec_helper(how);
  }
  return pid;
}

}  // namespace

Result<HelperProgram> HelperProgram::find(const char* name) {
  HelperProgram program;
  program.file_ = TRY(open_file(TRY(installed_program(name)), O_PATH));
  program.name_ = name;
  program.doorway_->descriptor = TRY(open_file("/dev/null", O_RDONLY));
  return program;
}

pid_t HelperProgram::start_through_doorway(int socket) const {
  const std::scoped_lock lock(doorway_->mutex);
  const int doorway = doorway_->descriptor.get();
  const pid_t pid =
      dup3(socket, doorway, O_CLOEXEC) < 0 ? -1 : start_without_copying({name_, file_.get(), doorway});
  // The helper's end must close when the helper goes.
  const int code = errno;
  dup3(file_.get(), doorway, O_CLOEXEC);
  errno = code;
  return pid;
}

Result<HelperProcess> HelperProgram::start(int cgroup_fd) const {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("cannot make a socket for bridle-helper");
  }
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  const pid_t pid = cgroup_fd < 0 ? start_through_doorway(theirs.get())
                                  : start_in_cgroup({name_, file_.get(), theirs.get()}, cgroup_fd);
  if (pid < 0) {
    return fail_errno("cannot start a process");
  }
  auto pidfd = open_pidfd(pid);
  if (!pidfd) {
    kill(pid, SIGKILL);
    waitpid(pid, nullptr, 0);
  }
  return HelperProcess{.pid = pid, .pidfd = TRY(std::move(pidfd)), .socket = std::move(ours)};
}

// In two steps, since a process in a job's cgroup must not share our memory: the job would be charged our
// peak, and could freeze this thread.
Result<HelperProcess> HelperProgram::start_in_job(int cgroup_fd, bool own_pids) const {
  HelperProcess first = TRY(start());
  const int socket = first.socket.get();
  auto answer = send_frame(socket, own_pids ? kEnterWithOwnPids : kEnter, cgroup_fd).and_then([&] {
    return receive_frame(socket, kMaxRequestSize);
  });
  kill_and_reap(first.pidfd.get());
  if (!answer || !answer->descriptor) {
    return fail("{}", answer ? answer->bytes : "bridle-helper did not start: " + answer.error().message);
  }
  const pid_t pid = TRY(pid_of(answer->descriptor.get()));
  return HelperProcess{.pid = pid, .pidfd = std::move(answer->descriptor), .socket = std::move(first.socket)};
}

// In a file, so that sending a plan of any size never waits for the helper.
Status HelperProcess::send_bytes(std::string_view plan) const {
  const Fd file(memfd_create("plan", MFD_CLOEXEC));
  if (!file) {
    return fail_errno("cannot make a file for bridle-helper");
  }
  TRY(write_all(file.get(), plan));
  lseek(file.get(), 0, SEEK_SET);
  return send_frame(socket.get(), "", file.get());
}

std::optional<Refusal> HelperProcess::outcome() const {
  // Its owner can stop it halfway through a frame.
  fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  const auto reply = receive_frame(socket.get(), kMaxRequestSize).and_then([](const Frame& frame) {
    return decode<Reply>(frame.bytes);
  });
  if (reply && std::holds_alternative<Refusal>(*reply)) {
    return std::get<Refusal>(*reply);
  }
  if (reply || reply.error().code == EPIPE) {
    return std::nullopt;
  }
  return Refusal{.message = "bridle-helper failed without saying why"};
}

ActAs act_as(const Credentials& credentials, const Namespaces& namespaces) {
  ActAs user{.credentials = credentials};
  for (const auto& space : *namespaces) {
    if (space.fd) {
      user.namespace_files.push_back(fmt::format("/proc/{}/fd/{}", getpid(), space.fd.get()));
    }
  }
  return user;
}

void reap(int pidfd) {
  constexpr int kByPidfd = 3;  // P_PIDFD, which glibc has only from 2.36
  siginfo_t info{};
  syscall(SYS_waitid, kByPidfd, pidfd, &info, WEXITED | WNOHANG, nullptr);
}

void kill_and_reap(int pidfd) {
  pollfd gone{.fd = pidfd, .events = POLLIN};
  if (signal_process(pidfd, SIGKILL)) {
    poll(&gone, 1, kDyingMsec);
  }
  reap(pidfd);
}

}  // namespace bridle::agent
