#pragma once

#include "agent/lifecycle/lifecycle.h"

namespace bridle::agent {

// Brings a part into line with its desired state. It does nothing to any other job.
void reconcile(Lifecycle& lifecycle, const JobPtr& job);

// Does that for each part as it begins to run, whether or not the controller can be reached.
void reconcile_from_now_on(Lifecycle& lifecycle);

}  // namespace bridle::agent
