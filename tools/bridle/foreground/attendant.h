#pragma once

#include <optional>

#include "tools/bridle/foreground/child.h"
#include "tools/bridle/foreground/signal_relay.h"

namespace bridle::cli {

// Looks after the child during every wait of a foreground `bridle run`.
class Attendant {
 public:
  Attendant(const Launch& launch, SignalRelay relay) : launch_(launch), relay_(std::move(relay)) {}

  // The pidfd of a child that waits to be released. If the last has died, it forks another.
  Result<int> live_child();
  Child& child() { return child_.value(); }

  // The job is frozen, so it cannot act on a signal.
  void set_suspended(bool suspended) { suspended_ = suspended; }

  // A Waiter. It fails on an interruption, and when the child has exited and the agent stays away.
  Result<bool> wait(int fd, std::optional<Duration> timeout, pid_t agent);
  // The signal that ended the last wait, because it asked for the end of a job that is not running.
  [[nodiscard]] std::optional<int> interruption() const { return interruption_; }
  [[nodiscard]] bool child_died_of_ctrl_c() const;

 private:
  [[nodiscard]] bool child_is_running() const;
  Status check_patience(bool agent_is_away);

  const Launch& launch_;
  SignalRelay relay_;
  std::optional<Child> child_;
  bool suspended_ = false;
  std::optional<int> interruption_;
  std::optional<Instant> exited_at_;
  std::optional<Instant> alone_since_;  // with neither child nor agent
};

}  // namespace bridle::cli
