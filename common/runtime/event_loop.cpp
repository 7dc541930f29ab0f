#include "common/runtime/event_loop.h"

#include <systemd/sd-event.h>

#include <algorithm>

namespace bridle {
namespace {

// To sd-event, 0 would mean a quarter of a second.
constexpr uint64_t kAccuracyUsec = 1;

int dispatch(void* data) {
  // A copy, since the call may destroy its own watch.
  const EventLoop::Callback callback = *static_cast<EventLoop::Callback*>(data);
  callback();
  return 0;
}

}  // namespace

void Watch::Closer::operator()(sd_event_source* source) const { sd_event_source_disable_unref(source); }
void EventLoop::Closer::operator()(sd_event* event) const { sd_event_unref(event); }

void Watch::set_poll_events(uint32_t events) const { sd_event_source_set_io_events(source_.get(), events); }

Result<EventLoop> EventLoop::create() {
  sd_event* event = nullptr;
  if (const int result = sd_event_new(&event); result < 0) {
    return fail_with_code(-result, "cannot make an event loop");
  }
  EventLoop loop;
  loop.event_.reset(event);
  return loop;
}

template <typename Add>
Watch EventLoop::watch(Callback callback, Add add) {
  Watch watch;
  watch.callback_ = std::make_unique<Callback>(std::move(callback));
  sd_event_source* source = nullptr;
  if (const int result = add(&source, watch.callback_.get()); result < 0) {
    fmt::print(stderr, "{}: {}\n", program_invocation_short_name,
               fail_with_code(-result, "cannot watch for an event").value().message);
    std::abort();
  }
  watch.source_.reset(source);
  return watch;
}

Watch EventLoop::timer(clockid_t clock, Duration since_epoch, Callback callback) {
  return watch(std::move(callback), [&](sd_event_source** source, void* data) {
    return sd_event_add_time(
        event_.get(), source, clock, std::max<int64_t>(since_epoch.count(), 0), kAccuracyUsec,
        [](sd_event_source* /*source*/, uint64_t /*usec*/, void* own) { return dispatch(own); }, data);
  });
}

Watch EventLoop::at(Instant instant, Callback callback) {
  return timer(CLOCK_MONOTONIC, instant.time_since_epoch(), std::move(callback));
}

Watch EventLoop::at(Time time, Callback callback) {
  return timer(CLOCK_REALTIME, time.time_since_epoch(), std::move(callback));
}

Watch EventLoop::on_ready(int fd, uint32_t poll_events, Callback callback) {
  return watch(std::move(callback), [&](sd_event_source** source, void* data) {
    return sd_event_add_io(
        event_.get(), source, fd, poll_events,
        [](sd_event_source* /*source*/, int /*fd*/, uint32_t /*events*/, void* own) { return dispatch(own); },
        data);
  });
}

Watch EventLoop::on_signal(int signal, Callback callback) {
  return watch(std::move(callback), [&](sd_event_source** source, void* data) {
    return sd_event_add_signal(
        event_.get(), source, signal,
        [](sd_event_source* /*source*/, const signalfd_siginfo* /*info*/, void* own) {
          return dispatch(own);
        },
        data);
  });
}

Status EventLoop::run() {
  sd_event_set_watchdog(event_.get(), 1);
  // Not sd_event_loop, after which no watch could be added while clearing up.
  for (running_ = true; running_;) {
    if (const int result = sd_event_run(event_.get(), UINT64_MAX); result < 0) {
      return fail_with_code(-result, "the event loop failed");
    }
  }
  return {};
}

void block_signals(std::initializer_list<int> signals) {
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : signals) {
    sigaddset(&blocked, signal);
  }
  sigprocmask(SIG_BLOCK, &blocked, nullptr);
}

}  // namespace bridle
