// The site's [hooks].
#pragma once

#include "agent/launch/launcher.h"

namespace bridle::agent {

// An error names the hook by `title`, and has the last line that it wrote.
std::shared_ptr<ProgramRun> start_hook(Core& core, std::string_view title, std::vector<std::string> command,
                                       std::vector<std::string> environment,
                                       std::function<void(Status)> done);

// Around each start of a top-level job. Each calls `done` at once if it has nothing to run.
void run_prolog(Core& core, const JobPtr& job, const std::function<void(Status)>& done);
// After any start that came as far as the prolog. A failure is the node's, and leaves the job's outcome
// alone.
void run_epilog(Launcher& launcher, const JobPtr& job, const std::function<void()>& done);

}  // namespace bridle::agent
