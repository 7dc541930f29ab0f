#pragma once

#include "enforce/policy/guard_settings.h"
#include "enforce/policy/verdict.h"

// What the rules that protect the host have in common.
namespace bridle {

// Makes `finding`, which has its job, rule, message, reason and hold, into a verdict that its owner is told
// of. `lifts` says when a throttle or a suspension ends.
Verdict with_remedy(Verdict finding, Remedy remedy, bool dry_run, std::string_view lifts);

// "0.25"
std::string format_number(double number);
// "25%"
std::string format_share(double share);

}  // namespace bridle
