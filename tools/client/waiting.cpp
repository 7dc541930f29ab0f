#include "tools/client/waiting.h"

namespace bridle::cli {

Result<bool> poll_until(std::span<pollfd> watched, std::optional<Instant> deadline) {
  while (true) {
    int timeout = -1;
    if (deadline) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(*deadline - instant_now());
      timeout = static_cast<int>(std::max<int64_t>(left.count(), 0));
    }
    const int ready = poll(watched.data(), watched.size(), timeout);
    if (ready >= 0) {
      return ready > 0;
    }
    if (errno != EINTR) {
      return fail_errno("cannot wait");
    }
  }
}

std::optional<Instant> deadline_after(std::optional<Duration> timeout) {
  return timeout ? std::optional(instant_now() + *timeout) : std::nullopt;
}

Result<bool> wait_readable(int fd, std::optional<Duration> timeout) {
  pollfd watched{.fd = fd, .events = POLLIN};
  return poll_until({&watched, 1}, deadline_after(timeout));
}

}  // namespace bridle::cli
