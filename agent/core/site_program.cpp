#include "agent/core/site_program.h"

#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "common/util/text.h"

namespace bridle::agent {
namespace {

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

std::string last_line_in(int file) {
  constexpr off_t kLongestQuote = 300;
  lseek(file, std::max<off_t>(lseek(file, 0, SEEK_END) - kLongestQuote, 0), SEEK_SET);
  const std::string tail = read_all(file).value_or("");
  const auto lines = split(tail, "\r\n");
  return lines.empty() ? "" : printable(lines.back());
}

}  // namespace

// It leads a session of its own.
struct ProgramRun::Child {
  pid_t pid = 0;  // 0 once it has been reaped
  Fd pidfd;
  Fd output;
  bool may_leave_children = true;

  Child() = default;
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() { kill_all(); }

  void kill_all() const {
    if (pid != 0) {
      kill(-pid, SIGKILL);
    }
  }
};

Result<std::shared_ptr<ProgramRun::Child>> ProgramRun::spawn(SiteProgram program) {
  const auto child = std::make_shared<Child>();
  const Fd input(memfd_create("input", MFD_CLOEXEC));
  TRY(write_all(input.get(), program.input));
  lseek(input.get(), 0, SEEK_SET);
  child->output =
      program.is_quoted ? Fd(memfd_create("output", MFD_CLOEXEC)) : TRY(open_file("/dev/null", O_WRONLY));

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  const Handle<posix_spawn_file_actions_t, posix_spawn_file_actions_destroy> owned(&files);
  posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, child->output.get(), STDOUT_FILENO);
  if (program.is_quoted) {
    posix_spawn_file_actions_adddup2(&files, child->output.get(), STDERR_FILENO);
  }
  posix_spawn_file_actions_addchdir_np(&files, "/");
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

  program.environment.emplace_back("PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
  const auto words = null_terminated(program.command);
  pid_t pid = 0;
  if (const int code = posix_spawn(&pid, words.front(), &files, &attributes, words.data(),
                                   null_terminated(program.environment).data())) {
    const bool is_bad_script = code == ENOEXEC || (code == ENOENT && access(words.front(), F_OK) == 0);
    return is_bad_script
               ? fail("it cannot be run: it needs a #! line that names a program, with no Windows line end")
               : fail_with_code(code, "it cannot be run");
  }
  child->pid = pid;
  child->may_leave_children = program.may_leave_children;
  child->pidfd = TRY(open_pidfd(pid));
  return child;
}

std::shared_ptr<ProgramRun> ProgramRun::start(EventLoop& loop, Workers& workers, SiteProgram program,
                                              std::function<void(Status)> done) {
  const auto run = std::make_shared<ProgramRun>();
  run->done_ = std::move(done);
  const Duration timeout = program.timeout;
  workers.run([program = std::move(program)] { return spawn(program); },
              [&loop, timeout, weak = std::weak_ptr(run)](const Result<std::shared_ptr<Child>>& child) {
                const auto alive = weak.lock();
                if (alive && !child) {
                  alive->finish(Failure(child.error()));
                } else if (alive) {
                  ProgramRun* self = alive.get();
                  self->child_ = *child;
                  self->exited_ = loop.on_ready(self->child_->pidfd.get(), EPOLLIN,
                                                [self] { self->finish(self->collect()); });
                  self->patience_ =
                      loop.after(timeout, [&loop, self, timeout] { self->time_out(loop, timeout); });
                }
              });
  return run;
}

// One that is stuck in the kernel, as on a file server that is away, outlives SIGKILL and is not waited for.
void ProgramRun::time_out(EventLoop& loop, Duration timeout) {
  overdue_ = "it did not finish within " + format_duration(timeout);
  child_->kill_all();
  patience_ = loop.after(std::chrono::seconds(1), [this] { finish(fail("{}", *overdue_)); });
}

Status ProgramRun::collect() const {
  if (!child_->may_leave_children) {
    child_->kill_all();
  }
  int status = 0;
  waitpid(std::exchange(child_->pid, 0), &status, 0);
  if (status == 0) {
    return {};
  }
  const std::string said = last_line_in(child_->output.get());
  return fail("{}{}",
              overdue_              ? *overdue_
              : WIFSIGNALED(status) ? "it was ended by " + format_signal(WTERMSIG(status))
                                    : fmt::format("it exited with status {}", WEXITSTATUS(status)),
              said.empty() ? "" : ": " + said);
}

// `done` may destroy this.
void ProgramRun::finish(const Status& outcome) {
  exited_ = {};
  patience_ = {};
  std::exchange(done_, nullptr)(outcome);
}

}  // namespace bridle::agent
