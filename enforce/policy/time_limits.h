#pragma once

#include "common/model/limits.h"
#include "enforce/policy/verdict.h"

namespace bridle {

struct Progress {
  Duration cpu{};
  Duration wall{};
  int64_t usable_cpus = 1;  // 0 while the job cannot run, so that neither of its times grows
  Time now;
};

// The verdict on a job that has reached a time limit or its stop time.
std::optional<Verdict> judge_time(const JobId& job, const Limits& limits, const Progress& progress);

// The least time in which the job could reach its CPU-time or wall-time limit: when to look next.
std::optional<Duration> time_to_next_look(const Limits& limits, const Progress& progress);

}  // namespace bridle
