#pragma once

#include <span>

#include "common/util/result.h"
#include "enforce/policy/access.h"

// The limits on all of one user's jobs on a node together.
namespace bridle {

bool holds_for(const TotalsRule& rule, const Identity& user);

// The tightest of those that hold for this user.
template <typename Rules>
Totals totals_for(const Rules& rules, const Identity& user) {
  Totals all;
  for (const TotalsRule& rule : rules) {
    if (const Totals& own = rule.totals; own != Totals() && holds_for(rule, user)) {
      all = {std::min(all.cpus, own.cpus), std::min(all.slots, own.slots), std::min(all.memory, own.memory),
             std::min(all.gpus, own.gpus), std::min(all.images, own.images)};
    }
  }
  return all;
}

// Refuses what one job alone could never have.
Status check_within_totals(const Limits& asked, const Totals& totals, const Identity& owner);
// For the limits that a job has by default.
void lower_to_totals(const Totals& totals, Limits& limits);

// "total_slots 8", if that keeps a job from having `demand` beside what its owner has `held`.
std::optional<std::string> total_in_the_way(const Totals& totals, const Resources& held,
                                            const Resources& demand);

// A bound on memory covers swap too, unless the site gives swap a ceiling of its own.
Bytes swap_allowed(const Limits& ceiling, const Totals& totals, std::optional<Bytes> memory);
Status check_swap_is_covered(const Limits& ceiling, const Totals& totals, const Limits& limits);

}  // namespace bridle
