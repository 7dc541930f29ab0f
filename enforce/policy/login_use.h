#pragma once

#include "common/util/fields.h"
#include "enforce/policy/guard_settings.h"

// What a user does on a login node, and which of their processes are to blame for an excess.
namespace bridle {

// For each second of the latest period.
struct Rates {
  double cpus = 0;
  double io_bytes = 0;
  BRIDLE_FIELDS(cpus, io_bytes);
};

struct LoginProcess {
  pid_t pid = 0;
  int64_t start_ticks = 0;
  std::string name;
  Duration cpu_time{};
  Bytes memory;
  Rates own;
  Rates brief;  // of its descendants that came and went between two looks
};

// Exempt programs are left out of all of it.
struct LoginUse {
  Duration period{};
  Rates rates;
  Bytes memory;
  std::vector<LoginProcess> processes;
};

struct Excess {
  bool cpus = false;
  bool memory = false;
  bool io = false;
  bool process_cpu_time = false;

  [[nodiscard]] bool any() const { return cpus || memory || io || process_cpu_time; }
};

// A throttle hides an excess, so a user who presses against theirs is taken to be over its trigger.
Excess excess_of(const LoginSettings& settings, const LoginUse& use, bool throttled);

// The fewest processes without which there would be no excess. `unthrottled` is what the user took before the
// throttle, if there is one.
std::vector<LoginProcess> culprits_of(const LoginSettings& settings, const LoginUse& use, Excess excess,
                                      Rates unthrottled);

}  // namespace bridle
