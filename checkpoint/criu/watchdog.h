#pragma once

#include <sys/types.h>

#include "common/util/units.h"

namespace bridle::checkpoint {

// If a process with threads is killed while CRIU dumps it, CRIU may wait for it or for the job's init for
// ever: the kernel reports their ends only once CRIU has reaped the other threads. Until CRIU has gone, the
// job cannot end.
class Watchdog {
 public:
  explicit Watchdog(pid_t criu) : criu_(criu) {}

  // Kills CRIU, or the child that does its pre-dump, once that has waited for a dead process for a while.
  void look();

 private:
  pid_t criu_;
  pid_t stuck_ = 0;
  Instant last_look_ = instant_now();
};

}  // namespace bridle::checkpoint
