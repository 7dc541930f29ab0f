#pragma once

#include <optional>
#include <string>

#include "common/model/event.h"
#include "common/model/sharing.h"

// How long a job has left, and when to warn it.
namespace bridle {

struct Outlook {
  std::optional<Duration> cpu_left;
  std::optional<Duration> wall_left;
  std::optional<Stop> stop;
  int64_t usable_cpus = 1;  // 0 while the job is suspended
  Time now;
};

// The least of the three, and never negative. A second of CPU time counts as a second.
std::optional<Duration> time_left(const Outlook& outlook);

struct Threat {
  char code = 't';  // as the job library passes it on
  Open<Rule> rule;
  std::string text;  // "5m of its wall time is left"
};

// Whatever is at most `lead` away.
std::optional<Threat> threat_within(const Outlook& outlook, Duration lead);
Threat threat_of(const Stop& stop, Time now);

// The least time before there could be such a threat.
std::optional<Duration> time_to_threat(const Outlook& outlook, Duration lead);

// How long to leave a job whose memory is `headroom` below the mark for a warning. The kernel has no alarm
// for memory without page cache.
Duration time_to_memory_look(Bytes headroom);

}  // namespace bridle
