#include "tools/step/task.h"

#include <fcntl.h>
#include <pty.h>
#include <sys/ioctl.h>
#include <utmp.h>

#include <array>
#include <csignal>
#include <cstring>
#include <utility>

#include "common/util/affinity.h"
#include "common/util/files.h"
#include "common/util/job_files.h"
#include "common/util/text.h"
#include "tools/client/output.h"

namespace bridle::step {
namespace {

// No pipe holds more, so the rest is from processes that the task has left behind.
constexpr size_t kMostAfterExit = 1 << 20;

// Of its three standard streams: our ends, and the task's.
struct Ends {
  std::array<Fd, 3> ours;
  std::array<Fd, 3> its;
};

Result<Ends> open_pipes(bool has_input) {
  Ends ends;
  for (size_t stream = has_input ? 0 : 1; stream < ends.ours.size(); ++stream) {
    std::array<int, 2> pair{};
    if (pipe2(pair.data(), O_CLOEXEC) != 0) {
      return fail_errno("cannot make a pipe");
    }
    ends.its.at(stream).reset(pair[stream == 0 ? 0 : 1]);
    ends.ours.at(stream).reset(pair[stream == 0 ? 1 : 0]);
  }
  return ends;
}

Result<Ends> open_terminal(const stream::Terminal& terminal) {
  termios modes{};
  const bool has_modes = terminal.modes.size() == sizeof(modes);
  std::memcpy(&modes, terminal.modes.data(), has_modes ? sizeof(modes) : 0);
  int master = -1;
  int slave = -1;
  if (openpty(&master, &slave, nullptr, has_modes ? &modes : nullptr, nullptr) != 0) {
    return fail_errno("cannot open a terminal");
  }
  fcntl(master, F_SETFD, FD_CLOEXEC);
  resize_terminal(master, terminal.size);
  return Ends{{Fd(master), Fd(fcntl(master, F_DUPFD_CLOEXEC, 0))}, {Fd(slave)}};
}

[[noreturn]] void become_task(const TaskPlan& plan, const Ends& ends, const JobFiles& files) {
  if (plan.terminal) {
    login_tty(ends.its[0].get());
  } else {
    setpgid(0, 0);
    for (int stream = plan.has_input ? 0 : 1; stream <= STDERR_FILENO; ++stream) {
      dup2(ends.its.at(stream).get(), stream);
    }
  }
  std::ignore = files.redirect();
  fcntl(plan.kept_fd, F_SETFD, 0);
  narrow_affinity(0, plan.cores);
  std::signal(SIGPIPE, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  if (plan.directory && chdir(plan.directory->c_str()) != 0) {
    _exit(cli::misuse(fail_errno("cannot work in {}", quote(*plan.directory)).value().message));
  }
  auto program = find_program(plan.command.front(), ".", plan.environment);
  if (const auto here =
          program || !plan.is_like_srun ? program : find_program("./" + plan.command.front(), ".", {})) {
    program = here;
  }
  const Error error = program ? exec_program(*program, plan.command, plan.environment) : program.error();
  cli::say(error.message);
  _exit(plan.is_like_srun && error.code != 0 ? error.code : launch_exit_status(error));
}

}  // namespace

void Output::write_lines(stream::Outbound& channel, bool is_last) {
  std::string lines;
  size_t done = 0;
  for (size_t end = 0; (end = unfinished_.find('\n', done)) != std::string::npos; done = end + 1) {
    lines.append(*label_).append(unfinished_, done, end + 1 - done);
  }
  unfinished_.erase(0, done);
  if (!unfinished_.empty() && (is_last || unfinished_.size() >= stream::kLargestSegment)) {
    lines += *label_ + std::exchange(unfinished_, "") + (label_->empty() ? "" : "\n");
  }
  channel.write(lines);
}

void Output::pass_on(stream::Outbound& channel, bool has_exited) {
  std::array<char, stream::kLargestSegment>
      bytes;  // NOLINT(*-member-init): clearing it would cost more than the read
  for (bool wants_more = true; wants_more && fd_ && channel.has_room(); wants_more = has_exited) {
    const ssize_t count = read(fd_.get(), bytes.data(), bytes.size());
    const std::string_view data(bytes.data(), std::max<ssize_t>(count, 0));
    read_since_exit_ += has_exited ? data.size() : 0;
    const bool is_last =
        count < 0 ? errno != EAGAIN || has_exited : count == 0 || read_since_exit_ > kMostAfterExit;
    if (label_) {
      unfinished_ += data;
      write_lines(channel, is_last);
    } else {
      channel.write(data);
    }
    if (is_last) {
      close();
    }
  }
}

Result<Task> Task::start(const TaskPlan& plan) {
  Ends ends = TRY(plan.terminal ? open_terminal(*plan.terminal) : open_pipes(plan.has_input));
  JobFiles files = TRY(JobFiles::open(plan.paths));
  TRY(files.keep());
  const pid_t pid = fork();
  if (pid == 0) {
    become_task(plan, ends, files);
  }
  if (pid < 0) {
    return fail_errno("cannot start {}", quote(plan.command.front()));
  }
  // Here too, so that a signal for the group cannot come before it exists.
  if (!plan.terminal) {
    setpgid(pid, pid);
  }
  for (const Fd& end : ends.ours) {
    fcntl(end.get(), F_SETFL, O_NONBLOCK);
  }
  return Task{pid,
              std::move(ends.ours[0]),
              {std::move(ends.ours[1]), plan.label},
              {std::move(ends.ours[2]), plan.label}};
}

void resize_terminal(int terminal, stream::WindowSize size) {
  const winsize window{.ws_row = size.rows, .ws_col = size.columns};
  ioctl(terminal, TIOCSWINSZ, &window);
}

}  // namespace bridle::step
