#pragma once

#include <functional>
#include <memory>

#include "common/util/result.h"
#include "common/util/units.h"

struct sd_event;
struct sd_event_source;

namespace bridle {

// A timer or descriptor that the loop watches for as long as this lives. Its callback may destroy it.
class Watch {
 public:
  Watch() = default;
  explicit operator bool() const { return source_ != nullptr; }
  void set_poll_events(uint32_t events) const;

 private:
  friend class EventLoop;
  struct Closer {
    void operator()(sd_event_source* source) const;
  };

  std::unique_ptr<std::function<void()>> callback_;
  std::unique_ptr<sd_event_source, Closer> source_;
};

// Adding a watch fails only for want of kernel memory. The agent then aborts, since a deadline that is not
// watched would be worse than a restart.
class EventLoop {
 public:
  using Callback = std::function<void()>;

  static Result<EventLoop> create();

  [[nodiscard]] Watch at(Instant instant, Callback callback);
  [[nodiscard]] Watch at(Time time, Callback callback);
  [[nodiscard]] Watch after(Duration delay, Callback callback) {
    return at(instant_now() + delay, std::move(callback));
  }
  // Close the descriptor only after the watch has gone.
  [[nodiscard]] Watch on_ready(int fd, uint32_t poll_events, Callback callback);
  // The signal must be blocked.
  [[nodiscard]] Watch on_signal(int signal, Callback callback);

  // Also keeps systemd's watchdog fed.
  Status run();
  void quit() { running_ = false; }

 private:
  struct Closer {
    void operator()(sd_event* event) const;
  };

  template <typename Add>
  static Watch watch(Callback callback, Add add);
  Watch timer(clockid_t clock, Duration since_epoch, Callback callback);

  std::unique_ptr<sd_event, Closer> event_;
  bool running_ = false;
};

// Call it before any thread is started.
void block_signals(std::initializer_list<int> signals);

}  // namespace bridle
