#pragma once

#include <sys/signalfd.h>

#include <optional>

#include "tools/bridle/foreground/child.h"

namespace bridle::cli {

// Makes `bridle run` and its child look like one process to whoever sends signals or waits for a stop.
class SignalRelay {
 public:
  // Blocks every signal, for the rest of the process's life.
  static Result<SignalRelay> open();

  [[nodiscard]] int fd() const { return signals_.get(); }
  [[nodiscard]] const SignalState& callers_state() const { return callers_; }

  // Deals with the signals that have arrived. While the job cannot act on one that asks it to end, because it
  // is not `running`, that signal is returned instead.
  std::optional<int> relay(const Child& child, bool running, pid_t agent);
  // Whether Ctrl-C has been pressed.
  [[nodiscard]] bool terminal_interrupted() const { return terminal_interrupted_; }

 private:
  SignalRelay() = default;
  [[nodiscard]] bool asks_to_end(int signal, const Child& child) const;

  Fd signals_;
  SignalState callers_;
  bool terminal_interrupted_ = false;
};

// Has the signal's default effect on this process: it stops, or dies.
void suffer(int signal);

}  // namespace bridle::cli
