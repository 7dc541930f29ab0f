#pragma once

#include <span>
#include <string>
#include <vector>

#include "enforce/policy/access.h"
#include "enforce/policy/settings.h"

// Decides which limits a job gets.
namespace bridle {

// Field by field, the tighter of the two: for cores, those in both. Devices and rlimits are those of `first`,
// and so are the cores if the two share none.
Limits tightest(const Limits& first, const Limits& second);

// The tightest of the site's ceilings that hold for this user.
Limits ceiling_for(std::span<const Ceiling> ceilings, const Identity& user);

struct Admitted {
  JobOptions options;  // with limits as on a job
  // The swap limit follows only from the memory limit, so a host without swap accounting may go without it.
  bool swap_is_implied = false;
  std::vector<std::string> notices;  // each a clause: "--mem 4G was lowered to 1G, the limit of its caller"
};

// Fills in the site's defaults and then Bridle's own. Asking for more than a site's ceiling is refused; a
// default above it is lowered to it, and where nothing is asked it is the limit. `inherited` is what the
// caller itself was limited to: it lowers whatever is asked and applies where nothing is, and its cores, if
// any, bound --cores. Slots, grace and GPUs are grants, not caps: a ceiling or an inherited value only ever
// lowers them. A --stop-at that is already past is refused. For a job that starts again, what an operator has
// `imposed` takes the place of the ceiling.
Result<Admitted> admit(const JobOptions& asked, const Settings& settings, const Identity& owner,
                       const Limits& inherited, Time now, const Limits& imposed = {});

// What an operator sets on another's job binds its owner from then on.
void impose(Limits& imposed, const Limits& change);

// What bounds a change of a job's limits.
struct Bounds {
  Limits inherited;  // binds everyone
  Limits site;       // these two keep all who may not exceed ceilings from loosening a limit past them
  Limits imposed;    // by an operator
  bool may_exceed = false;
  bool caller_is_inside = false;  // a job may tighten its own limits, but not loosen them
};

// `current` with `change` made, as on a job. The error names the option and the bound that it would pass. A
// first memory limit brings "no swap" along, as at the start, if `implied_swap`.
Result<Limits> amend(const Limits& current, const Limits& change, const Bounds& bounds, bool implied_swap,
                     Time now);

}  // namespace bridle
