// Bridle's own variables.
#pragma once

#include "agent/core/core.h"

namespace bridle::agent {

// What the job's first process must be given.
std::vector<std::string> job_environment(const Core& core, const Job& job);

}  // namespace bridle::agent
