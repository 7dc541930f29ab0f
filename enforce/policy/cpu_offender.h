#pragma once

#include <span>

#include "enforce/policy/remedy.h"

// On an overloaded host, picks the job that uses the most CPU for each of its slots.
namespace bridle {

struct HostLoad {
  int64_t cpus = 1;  // logical
  // Averages over the settings' windows. A load counts the tasks that run, or wait for a CPU or a disk.
  double load = 0;
  double utilization = 0;
  // Over the check period alone.
  Duration period{};
  double present_load = 0;
  double present_utilization = 0;
};

struct CpuUser {
  JobId id;
  Cpus slots;
  Duration cpu{};    // used in the check period
  int64_t load = 0;  // its part of the host's
  bool multi_host = false;
  bool dealt_with = false;  // throttled, suspended or ending
};

// What the rule remembers for as long as the host stays overloaded.
struct OverloadEpisode {
  bool has_acted = false;
  bool blamed_others = false;
};

bool is_overloaded(const CpuOffenderSettings& settings, int64_t cpus, double load, double utilization);

// At most one verdict for each check. One that names no job says that the load comes from elsewhere.
std::optional<Verdict> judge_overload(const CpuOffenderSettings& settings, const HostLoad& host,
                                      std::span<const CpuUser> jobs, OverloadEpisode& episode);

// Lifts a throttle or a suspension, for a host that is no longer overloaded.
Verdict relief(const JobId& job, Action action, const HostLoad& host);

}  // namespace bridle
