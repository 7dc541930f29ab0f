// A step is a command that runs in an allocation. The job's own command is its leader; one from `bridle exec`
// is a job that is nested in the allocation, with its owner's rights and environment.
#pragma once

#include "agent/core/core.h"

namespace bridle::agent {

// The files that take a step's output, in its allocation's own directory.
JobPaths step_paths(const ClusterSettings& settings, const Job& allocation, const std::string& token);

// Makes those files, and the job that is to run the step.
Result<Application> step_application(Core& core, const Job& allocation, const ExecRequest& request,
                                     const JobPaths& paths);

// Slow. `exit` is the step's status if it had ended before this call. Then the last read removes the files.
ExecOutput read_step_output(const JobPaths& paths, const ExecRequest& request, std::optional<int> exit);

}  // namespace bridle::agent
