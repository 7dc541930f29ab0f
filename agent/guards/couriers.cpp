#include "agent/guards/couriers.h"

#include <spawn.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>

#include "common/base/files.h"
#include "common/base/pidfd.h"
#include "common/base/unit_text.h"

namespace bridle {
namespace {

constexpr size_t kMostRunning = 4;
constexpr size_t kMostWaiting = 1000;

// In a session of its own, so that all that it starts can be killed with it. Its errors go to the agent's
// log.
Result<pid_t> spawn_courier(Couriers::Errand errand) {
  const Fd input(memfd_create("notice", MFD_CLOEXEC));
  TRY(write_all(input.get(), errand.input));
  lseek(input.get(), 0, SEEK_SET);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  const Handle<posix_spawn_file_actions_t, posix_spawn_file_actions_destroy> owned(&files);
  posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addchdir_np(&files, "/");
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  std::vector<char*> words;
  for (std::string& word : errand.command) {
    words.push_back(word.data());
  }
  words.push_back(nullptr);
  std::string path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
  const std::array<char*, 2> environment{path.data(), nullptr};
  pid_t pid = 0;
  if (const int code =
          posix_spawn(&pid, words.front(), &files, &attributes, words.data(), environment.data())) {
    return fail_with_code(code, "it cannot be run");
  }
  return pid;
}

Status outcome_of(pid_t pid) {
  int status = 0;
  waitpid(pid, &status, 0);
  if (WIFSIGNALED(status)) {
    return fail("it was ended by {}", format_signal(WTERMSIG(status)));
  }
  return status == 0 ? Status() : fail("it exited with status {}", WEXITSTATUS(status));
}

}  // namespace

Couriers::~Couriers() {
  for (const Run& run : running_) {
    if (run.pid != 0) {
      kill(-run.pid, SIGKILL);
    }
  }
}

void Couriers::post(Errand errand) {
  if (waiting_.size() == kMostWaiting) {
    node_.log.warn(fmt::format("a notice was dropped: {} wait for {}", kMostWaiting, errand.command.front()));
    return;
  }
  waiting_.push_back(std::move(errand));
  start_next();
}

void Couriers::start_next() {
  if (waiting_.empty() || running_.size() == kMostRunning) {
    return;
  }
  const auto run = running_.insert(running_.end(), Run{.program = waiting_.front().command.front()});
  node_.errands.run([errand = std::move(waiting_.front())] { return spawn_courier(errand); },
                    [this, run](const Result<pid_t>& pid) {
                      auto pidfd = pid.and_then(open_pidfd);
                      if (!pidfd) {
                        finish(run, Failure(pidfd.error()));
                        return;
                      }
                      run->pid = *pid;
                      run->pidfd = std::move(*pidfd);
                      run->exited = node_.loop.on_ready(run->pidfd.get(), EPOLLIN,
                                                        [this, run] { finish(run, outcome_of(run->pid)); });
                      run->patience = node_.loop.after(node_.settings.notify.timeout,
                                                       [run] { kill(-run->pid, SIGKILL); });
                    });
  waiting_.pop_front();
}

void Couriers::finish(std::list<Run>::iterator run, const Status& outcome) {
  if (!outcome) {
    node_.log.warn(
        fmt::format("a notice was not delivered by {}: {}", run->program, outcome.error().message));
  }
  running_.erase(run);
  start_next();
}

}  // namespace bridle
