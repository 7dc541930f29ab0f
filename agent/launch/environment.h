// Bridle's own variables.
#pragma once

#include "agent/core/core.h"

namespace bridle::agent {

// What the job's first process must be given. A bare name is to be unset.
std::vector<std::string> job_environment(const Core& core, const Job& job);

// What it gets unless its owner has set them: how many threads to use, and where `mpirun` may start ranks.
std::vector<std::string> default_environment(const Core& core, const Job& job);

}  // namespace bridle::agent
