#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "common/util/units.h"
#include "common/util/words.h"

// The settings of the rules that protect the host. Each rule is off unless its table is present.
namespace bridle {

enum class Remedy { kWarn, kThrottle, kSuspend, kCheckpoint, kKill };
BRIDLE_WORDS(Remedy, "warn", "throttle", "suspend", "checkpoint", "kill");

struct CpuOffenderSettings {
  bool on = false;
  double load_per_cpu = 1.5;
  double utilization = 0.9;
  Duration interval = std::chrono::seconds(30);
  Duration load_window = std::chrono::minutes(15);
  Duration utilization_window = std::chrono::minutes(1);
  double min_cpu_per_slot = 0;
  Remedy action = Remedy::kKill;
  bool dry_run = false;

  bool operator==(const CpuOffenderSettings&) const = default;
};

struct MemoryPressureSettings {
  bool on = false;
  double stall = 0.1;  // the share of `window` in which some task waited for memory
  Duration window = std::chrono::seconds(2);
  double available = 0.1;  // memory is short where less than this share of it is available
  Duration recovery = std::chrono::minutes(1);
  Remedy action = Remedy::kKill;
  bool dry_run = false;

  bool operator==(const MemoryPressureSettings&) const = default;
};

struct IdleSettings {
  bool on = false;
  Duration after = std::chrono::hours(1);
  double cpu_per_slot = 0.01;
  Remedy action = Remedy::kSuspend;
  bool dry_run = false;

  bool operator==(const IdleSettings&) const = default;
};

struct UidRange {
  uid_t first = 0;
  uid_t last = 0;

  [[nodiscard]] bool holds(uid_t uid) const { return first <= uid && uid <= last; }
  bool operator==(const UidRange&) const = default;
};

struct LoginSettings {
  bool on = false;
  UidRange uids;
  std::optional<Cpus> cpus;
  std::optional<Bytes> memory;
  std::optional<Bytes> io_rate;
  std::optional<Duration> process_cpu_time;
  std::optional<Bytes> memory_max;
  std::optional<Cpus> throttle_cpus;
  Duration window = std::chrono::minutes(2);
  std::optional<Duration> recovery;
  Duration remember = std::chrono::hours(24);
  std::vector<Remedy> steps = {Remedy::kWarn, Remedy::kThrottle, Remedy::kKill};
  std::vector<std::string> exempt_programs;
  std::vector<std::string> exempt_users;
  std::vector<std::string> exempt_groups;
  bool exempt_jobs = false;
  bool dry_run = false;

  [[nodiscard]] Cpus cpus_when_throttled() const {
    return throttle_cpus.value_or(cpus.value_or(Cpus::whole(1)));
  }
  [[nodiscard]] Duration time_to_step_down() const { return recovery.value_or(window); }
  bool operator==(const LoginSettings&) const = default;
};

struct OwnerSettings {
  bool on = false;
  Duration idle = std::chrono::minutes(15);    // before the cluster's jobs start
  Duration resume = std::chrono::minutes(5);   // before suspended ones go on
  Duration vacate = std::chrono::minutes(10);  // suspended, before they are moved
  Cpus load{500};                              // more than this is a sign of the owner

  bool operator==(const OwnerSettings&) const = default;
};

struct NotifySettings {
  bool terminals = true;
  bool mail = false;
  std::string sendmail = "/usr/sbin/sendmail";
  std::vector<std::string> command;
  std::optional<std::string> advice;
  Duration interval = std::chrono::minutes(10);
  Duration timeout = std::chrono::minutes(1);
};

}  // namespace bridle
