#pragma once

#include "enforce/policy/remedy.h"

// Finds the jobs that hold slots and leave them unused.
namespace bridle {

// Both are the job's own, so time spent suspended does not count.
struct JobClocks {
  Duration wall{};
  Duration cpu{};  // with the time that its GPUs were busy
};

// Since when a job has been idle.
struct IdleSpell {
  JobClocks began;
  bool warned = false;
  bool judged = false;
};

// The owner is warned when three quarters of the time have passed.
std::optional<Verdict> judge_idleness(const IdleSettings& settings, const JobId& job, Cpus slots,
                                      JobClocks now, IdleSpell& spell);

}  // namespace bridle
