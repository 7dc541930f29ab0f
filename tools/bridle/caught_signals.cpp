#include "tools/bridle/caught_signals.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "common/text/record_text.h"

namespace bridle::cli {
namespace {

// A handler can reach only what is static.
const std::array<int, 2>& signal_pipe() {
  static const std::array<int, 2> kEnds = [] {
    std::array<int, 2> ends{-1, -1};
    std::ignore = pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK);
    return ends;
  }();
  return kEnds;
}

void note_signal(int signal, siginfo_t* about, void* /*context*/) {
  const int code = errno;
  const CaughtSignal caught{signal, about->si_code == SI_USER && about->si_uid == 0};
  std::ignore = write(signal_pipe()[1], &caught, sizeof(caught));
  errno = code;
}

}  // namespace

void catch_signals(const std::vector<int>& signals) {
  signal_pipe();
  for (const int signal : signals) {
    if (struct sigaction action{}; sigaction(signal, nullptr, &action) == 0 && action.sa_handler != SIG_IGN) {
      action = {};
      action.sa_sigaction = note_signal;
      action.sa_flags = SA_SIGINFO;
      sigaction(signal, &action, nullptr);
    }
  }
}

int caught_signal_fd() { return signal_pipe()[0]; }

std::optional<CaughtSignal> take_caught_signal() {
  CaughtSignal caught;
  return read(caught_signal_fd(), &caught, sizeof(caught)) > 0 ? std::optional(caught) : std::nullopt;
}

Result<bool> wait_unless_interrupted(int fd, std::optional<Duration> timeout) {
  std::array<pollfd, 2> watched{{{fd, POLLIN}, {caught_signal_fd(), POLLIN}}};
  const bool is_ready = TRY(poll_until(watched, deadline_after(timeout)));
  return watched[1].revents != 0 ? fail_with_code(EINTR, "the wait was cut short") : Result<bool>(is_ready);
}

void die_of(int signal) {
  std::signal(signal, SIG_DFL);
  raise(signal);
  _exit(kExitSignalBase + signal);
}

}  // namespace bridle::cli
