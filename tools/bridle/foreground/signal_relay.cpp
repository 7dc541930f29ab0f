#include "tools/bridle/foreground/signal_relay.h"

#include "common/util/files.h"

namespace bridle::cli {
namespace {

bool is_job_control_stop(int signal) { return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU; }

// The terminal signals a whole process group, except that a hang-up goes to the session's leader alone.
bool terminal_sent_to_group(const signalfd_siginfo& info) {
  const int signal = static_cast<int>(info.ssi_signo);
  if (info.ssi_code != SI_KERNEL) {
    return false;
  }
  if (signal == SIGHUP || signal == SIGCONT) {
    return getsid(0) != getpid();
  }
  return signal == SIGINT || signal == SIGQUIT || signal == SIGWINCH || is_job_control_stop(signal);
}

// The job needs no copy of what the agent or the job itself sent, nor of what our own writes provoke.
bool is_ours_alone(const signalfd_siginfo& info, pid_t child, pid_t agent) {
  if (info.ssi_code > 0) {
    return info.ssi_signo == SIGCHLD;
  }
  const auto sender = static_cast<pid_t>(info.ssi_pid);
  return sender != 0 && (sender == child || sender == agent || sender == getpid());
}

void forward(const signalfd_siginfo& info, pid_t child) {
  const int signal = static_cast<int>(info.ssi_signo);
  // A program such as `timeout` makes a process group of its own, which neither terminal nor shell knows of.
  const bool leads_group = getpgid(child) == child;
  if (terminal_sent_to_group(info) || signal == SIGCONT) {
    if (leads_group) {
      killpg(child, signal);
    } else if (!terminal_sent_to_group(info)) {
      kill(child, signal);
    }
  } else if (info.ssi_code == SI_QUEUE) {
    sigqueue(child, signal, {.sival_int = info.ssi_int});
  } else {
    kill(child, signal);
  }
}

bool in_foreground() {
  const auto terminal = open_file("/dev/tty", O_RDONLY | O_NONBLOCK);
  return terminal && tcgetpgrp(terminal->get()) == getpgrp();
}

// A shell gets its terminal back only when we stop. A SIGSTOP elsewhere, such as a debugger's, is not ours.
void follow_stop(const Child& child) {
  const auto signal = child.new_stop();
  if (signal && (is_job_control_stop(*signal) || (signal == SIGSTOP && in_foreground()))) {
    suffer(*signal);
  }
}

}  // namespace

Result<SignalRelay> SignalRelay::open() {
  SignalRelay relay;
  sigset_t all;
  sigfillset(&all);
  relay.signals_.reset(signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!relay.signals_) {
    return fail_errno("cannot watch for signals");
  }
  sigprocmask(SIG_BLOCK, &all, &relay.callers_.mask);
  // If SIGCHLD stayed ignored, the kernel would reap the child for us.
  const struct sigaction by_default {};
  sigaction(SIGCHLD, &by_default, &relay.callers_.on_child);
  return relay;
}

bool SignalRelay::asks_to_end(int signal, const Child& child) const {
  const bool is_cancel = signal == SIGINT || signal == SIGTERM;
  if (!is_cancel && (child.released() || (signal != SIGHUP && signal != SIGQUIT))) {
    return false;
  }
  struct sigaction current {};
  sigaction(signal, nullptr, &current);
  return current.sa_handler != SIG_IGN && sigismember(&callers_.mask, signal) == 0;
}

std::optional<int> SignalRelay::relay(const Child& child, bool running, pid_t agent) {
  signalfd_siginfo info{};
  while (read(signals_.get(), &info, sizeof(info)) == sizeof(info)) {
    const int signal = static_cast<int>(info.ssi_signo);
    terminal_interrupted_ = terminal_interrupted_ || (signal == SIGINT && info.ssi_code == SI_KERNEL);
    if (is_ours_alone(info, child.pid(), agent)) {
      continue;
    }
    if (!running && asks_to_end(signal, child)) {
      return signal;
    }
    forward(info, child.pid());
    if (!running && is_job_control_stop(signal)) {
      suffer(signal);
    }
  }
  follow_stop(child);
  return std::nullopt;
}

void suffer(int signal) {
  const struct sigaction by_default {};
  struct sigaction previous {};
  sigaction(signal, &by_default, &previous);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
  sigaction(signal, &previous, nullptr);
}

}  // namespace bridle::cli
