// The time limits of a job that goes on from an image.
#pragma once

#include "agent/core/core.h"

namespace bridle::agent {

// Whether the ceilings leave any to a job that has used so much.
Status check_has_time_left(const Core& core, const Job& job, const Uncharged& used);

// A restore grants the time limits afresh, as far as the site's ceilings on the totals allow.
Status grant_afresh(const Core& core, Job& job);

}  // namespace bridle::agent
