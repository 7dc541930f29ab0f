#pragma once

#include "enforce/policy/guard_settings.h"
#include "enforce/policy/verdict.h"

// A workstation lends its idle time to the cluster, and its owner comes first.
namespace bridle {

// The latest sign of someone at the machine.
struct OwnerSign {
  Duration age{};
  std::string text;  // "a key was pressed at /dev/tty2"
};

struct LentJob {
  JobId id;
  OnPreempt preempt_mode = OnPreempt::kSuspend;
  std::optional<Duration> suspended_for;  // for the owner, or since a move was last tried
};

std::optional<Verdict> judge_for_owner(const OwnerSettings& settings, const OwnerSign& sign,
                                       const LentJob& job);

}  // namespace bridle
