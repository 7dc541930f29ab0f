// Which processes of a job that saves itself get the signal to do so.
#pragma once

#include "agent/core/core.h"

namespace bridle::agent {

struct Savers {
  std::optional<pid_t> leader;  // it alone gets a signal that it handles
  std::vector<std::shared_ptr<const cgroup::Group>> groups;
};

// On several nodes there is no leader, since the others cannot know what it handles.
Savers savers_of(const Core& core, const Job& job);
// Slow. False if no process handles the signal.
bool signal_savers(const Savers& savers, int signal);

}  // namespace bridle::agent
