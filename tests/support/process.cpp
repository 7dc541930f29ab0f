#include "tests/support/process.h"

#include <fmt/format.h>
#include <grp.h>
#include <poll.h>
#include <pty.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <ostream>

#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "tests/support/checked.h"

namespace bridle::test {
namespace {

constexpr int kPipeBytes = 1 << 20;

struct Pipe {
  Fd reader;
  Fd writer;
};

Pipe make_pipe() {
  std::array<int, 2> ends{};
  checked(pipe2(ends.data(), O_CLOEXEC), "pipe2");
  fcntl(ends[0], F_SETPIPE_SZ, kPipeBytes);
  fchmod(ends[0], 0666);  // so that any user can open it as /dev/stdout
  return {Fd(ends[0]), Fd(ends[1])};
}

Fd duplicate(int fd) { return Fd(checked(fcntl(fd, F_DUPFD_CLOEXEC, 3), "dup")); }

Fd non_blocking(Fd fd) {
  checked(fcntl(fd.get(), F_SETFL, O_NONBLOCK), "fcntl");
  return fd;
}

void drain(Fd& from, std::string& into) {
  std::array<char, 65536> buffer;
  for (int taken = 0; from && taken <= kPipeBytes;) {
    const ssize_t count = read(from.get(), buffer.data(), buffer.size());
    if (count > 0) {
      into.append(buffer.data(), count);
      taken += static_cast<int>(count);
    } else if (count < 0 && errno == EAGAIN) {
      return;
    } else {
      from.reset();
    }
  }
}

void require(bool succeeded, const std::string& attempt) {
  if (!succeeded) {
    perror(("test harness: " + attempt).c_str());
    _exit(127);
  }
}

// A test program started in the background ignores SIGINT, and its children must not.
void reset_signals() {
  for (int number = 1; number < NSIG; ++number) {
    std::signal(number, SIG_DFL);
  }
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
}

void become(const User& user) {
  require(setgroups(user.groups.size(), user.groups.data()) == 0, "setgroups");
  require(setgid(user.uid) == 0 && setuid(user.uid) == 0, "setuid");
}

[[noreturn]] void execute(Args command, const RunOptions& options) {
  require(options.terminal ? setsid() > 0 && ioctl(0, TIOCSCTTY, 0) == 0 : setpgid(0, 0) == 0, "detach");
  close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
  reset_signals();
  umask(022);
  require(options.directory.empty() || chdir(options.directory.c_str()) == 0, options.directory);
  if (options.user) {
    become(*options.user);
  }
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  clearenv();
  setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin", 1);
  setenv("LANG", "C.UTF-8", 1);
  for (const auto& [name, value] : options.env) {
    setenv(name.c_str(), value.c_str(), 1);
  }
  std::vector<char*> words;
  for (std::string& word : command) {
    words.push_back(word.data());
  }
  words.push_back(nullptr);
  execvp(words.front(), words.data());
  require(false, command.front());
  __builtin_unreachable();
}

}  // namespace

Args join(Args first, const Args& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "status " << outcome.status << "\nstdout: " << outcome.out << "\nstderr: " << outcome.err;
}

// The child's standard input, output and error.
struct Process::Streams {
  std::array<Fd, 3> fds;
};

Process::Streams Process::open_pipes(const std::string& log) {
  Pipe input = make_pipe();
  input_ = non_blocking(std::move(input.writer));
  input_reader_ = duplicate(input.reader.get());
  if (!log.empty()) {
    const Fd file = checked(open_file(log, O_WRONLY | O_CREAT | O_APPEND, 0644));
    return {{std::move(input.reader), duplicate(file.get()), duplicate(file.get())}};
  }
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  out_ = non_blocking(std::move(out.reader));
  err_ = non_blocking(std::move(err.reader));
  return {{std::move(input.reader), std::move(out.writer), std::move(err.writer)}};
}

Process::Streams Process::open_terminal() {
  const winsize size{.ws_row = 40, .ws_col = 120};
  int master = -1;
  int slave = -1;
  checked(openpty(&master, &slave, nullptr, nullptr, &size), "openpty");
  out_ = non_blocking(Fd(master));
  input_ = duplicate(master);
  return {{Fd(slave), duplicate(slave), duplicate(slave)}};
}

Process::Process(const Args& command, const RunOptions& options)
    : description_(fmt::format("{}", fmt::join(command, " "))),
      timeout_(options.timeout),
      unsent_(options.input),
      close_input_when_sent_(!options.keep_input_open && !options.terminal) {
  const Streams streams = options.terminal ? open_terminal() : open_pipes(options.log);
  Pipe started = make_pipe();
  pid_ = checked(fork(), "fork");
  if (pid_ == 0) {
    for (int fd = 0; fd < 3; ++fd) {
      dup2(streams.fds.at(fd).get(), fd);
    }
    execute(command, options);
  }
  started.writer.reset();
  checked(read_all(started.reader.get()));  // ends at exec, after which a signal reaches the command
  pidfd_ = checked(open_pidfd(pid_));
  pump(0);
}

Process::~Process() {
  if (!reaped_) {
    kill(-pid_, SIGKILL);
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
}

bool Process::running() const { return !has_exited(pidfd_.get()); }

void Process::signal(int number) const { checked(signal_process(pidfd_.get(), number)); }

void Process::send(std::string_view input) {
  unsent_ += input;
  pump(0);
}

void Process::close_input() {
  close_input_when_sent_ = true;
  pump(0);
}

const std::string& Process::out() {
  pump(0);
  return outcome_.out;
}

const std::string& Process::err() {
  pump(0);
  return outcome_.err;
}

void Process::pump(int wait_ms) {
  std::array<pollfd, 4> watched{{{pidfd_.get(), POLLIN},
                                 {out_.get(), POLLIN},
                                 {err_.get(), POLLIN},
                                 {unsent_.empty() ? -1 : input_.get(), POLLOUT}}};
  poll(watched.data(), watched.size(), wait_ms);
  drain(out_, outcome_.out);
  drain(err_, outcome_.err);
  if (const ssize_t sent = write(input_.get(), unsent_.data(), unsent_.size()); sent > 0) {
    unsent_.erase(0, sent);
  }
  if (unsent_.empty() && close_input_when_sent_) {
    input_.reset();
  }
}

void Process::await_output(std::string_view text) {
  const auto seen = [&] {
    return out().find(text) != std::string::npos || err().find(text) != std::string::npos;
  };
  if (!eventually([&] { return !running() || seen(); }, timeout_) || !seen()) {
    throw std::runtime_error(
        fmt::format("`{}` did not print \"{}\"\nstdout: {}\nstderr: {}", description_, text, out(), err()));
  }
}

Outcome Process::wait() {
  const auto deadline = std::chrono::steady_clock::now() + timeout_ * slowness();
  while (running()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error(
          fmt::format("`{}` timed out\nstdout: {}\nstderr: {}", description_, out(), err()));
    }
    pump(1000);
  }
  pump(0);
  if (!std::exchange(reaped_, true)) {
    int status = 0;
    checked(waitpid(pid_, &status, 0), "waitpid");
    outcome_.signal = WIFSIGNALED(status) ? std::optional(WTERMSIG(status)) : std::nullopt;
    outcome_.status = outcome_.signal ? 128 + *outcome_.signal : WEXITSTATUS(status);
  }
  return outcome_;
}

Outcome run_command(const Args& command, const RunOptions& options) {
  return Process(command, options).wait();
}

std::string output_of(const Outcome& outcome) {
  if (outcome.status != 0) {
    throw std::runtime_error(fmt::format("a command failed with status {}\nstdout: {}\nstderr: {}",
                                         outcome.status, outcome.out, outcome.err));
  }
  return std::string(trim(outcome.out));
}

bool is_alive(pid_t pid) {
  const auto pidfd = open_pidfd(pid);
  return pidfd && !has_exited(pidfd->get());
}

}  // namespace bridle::test
