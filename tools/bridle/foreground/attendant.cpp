#include "tools/bridle/foreground/attendant.h"

#include <array>

#include "common/text/unit_text.h"
#include "tools/client/client.h"

namespace bridle::cli {
namespace {

// The signal that killed the child may reach us a moment after its death. A later one is meant for us.
constexpr Duration kSignalLag = std::chrono::seconds(1);

}  // namespace

Result<int> Attendant::live_child() {
  if (!child_ || child_->exit_status()) {
    child_.reset();
    child_.emplace(TRY(Child::fork_for(launch_, relay_.callers_state())));
  }
  return child_->pidfd();
}

bool Attendant::child_is_running() const {
  return child_->released() && !suspended_ && !(exited_at_ && instant_now() - *exited_at_ > kSignalLag);
}

bool Attendant::child_died_of_ctrl_c() const {
  return relay_.terminal_interrupted() && child_ && child_->fatal_signal() == SIGINT;
}

Status Attendant::check_patience(bool agent_is_away) {
  if (!agent_is_away || !exited_at_) {
    alone_since_.reset();
  } else if (!alone_since_) {
    alone_since_ = instant_now();
  } else if (instant_now() - *alone_since_ >= kPatience) {
    return fail("the agent has been away for {}", format_duration(kPatience));
  }
  return {};
}

Result<bool> Attendant::wait(int fd, std::optional<Duration> timeout, pid_t agent) {
  interruption_.reset();
  TRY(check_patience(fd < 0));
  const auto deadline = deadline_after(timeout);
  std::array<pollfd, 2> watched{{{.fd = fd, .events = POLLIN}, {.fd = relay_.fd(), .events = POLLIN}}};
  while (TRY(poll_until(watched, deadline))) {
    const bool answered = watched[0].revents != 0;
    // An answer may start the job, and then a signal that came with it is the job's.
    if (watched[1].revents != 0 && (!answered || child_is_running())) {
      interruption_ = relay_.relay(child(), child_is_running(), agent);
      if (interruption_) {
        return fail("interrupted by {}", format_signal(*interruption_));
      }
      if (!exited_at_ && child().released() && child().exit_status()) {
        exited_at_ = instant_now();
      }
    }
    if (answered) {
      return true;
    }
  }
  return false;
}

}  // namespace bridle::cli
