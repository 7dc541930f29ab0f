#pragma once

#include <cstdint>

#include "enforce/cgroup/group.h"

namespace bridle::cgroup {

// A descriptor to poll. It going off is only a reason to look again.
class Alarm {
 public:
  Alarm(Fd fd, uint32_t poll_events) : fd_(std::move(fd)), poll_events_(poll_events) {}

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] uint32_t poll_events() const { return poll_events_; }
  // False if the cgroup has gone, and the alarm would ring for ever.
  [[nodiscard]] bool reset() const;

 private:
  Fd fd_;
  uint32_t poll_events_;
};

// On v1 it goes off before the kill, and also for a shortage further up.
Result<Alarm> out_of_memory_alarm(const Group& job);
Result<Alarm> refused_fork_alarm(const Group& job);
// For a change in being populated or frozen. The kernel holds it back for up to 10 ms after the last one.
Result<Alarm> state_alarm(const Group& job);

}  // namespace bridle::cgroup
