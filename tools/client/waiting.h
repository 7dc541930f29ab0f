#pragma once

#include <poll.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <span>

#include "common/util/result.h"
#include "common/util/units.h"

namespace bridle::cli {

// Returns true once `fd` is readable, or false after `timeout`. With `fd` -1 it only sleeps. Every wait for
// the agent goes through one, so that a foreground command can look after its job meanwhile; its error ends
// whatever was waiting.
using Waiter = std::function<Result<bool>(int fd, std::optional<Duration> timeout)>;

Result<bool> wait_readable(int fd, std::optional<Duration> timeout);
// False if the deadline came first.
Result<bool> poll_until(std::span<pollfd> watched, std::optional<Instant> deadline);
std::optional<Instant> deadline_after(std::optional<Duration> timeout);

class Backoff {
 public:
  [[nodiscard]] Duration elapsed() const { return instant_now() - began_; }
  Duration next_pause() { return pause_ = std::min(2 * pause_, kLongestPause); }

 private:
  static constexpr Duration kLongestPause = std::chrono::milliseconds(250);
  Instant began_ = instant_now();
  Duration pause_ = std::chrono::milliseconds(1);
};

}  // namespace bridle::cli
