// Signals that a command deals with in its own time. They interrupt a write that blocks, as blocked ones
// would not.
#pragma once

#include <csignal>
#include <optional>
#include <vector>

#include "tools/client/waiting.h"

namespace bridle::cli {

// One that the caller was started with ignored, as by nohup, stays so.
void catch_signals(const std::vector<int>& signals);

struct CaughtSignal {
  int number = 0;
  bool is_from_root = false;  // as those of the agent are; one from a terminal is not
};

// Readable while one has been caught and not taken.
int caught_signal_fd();
std::optional<CaughtSignal> take_caught_signal();

// A Waiter that fails with EINTR while there is one to take.
Result<bool> wait_unless_interrupted(int fd, std::optional<Duration> timeout);

// So that a shell's loop around us ends too.
[[noreturn]] void die_of(int signal);

}  // namespace bridle::cli
