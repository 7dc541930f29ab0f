// What comes before a top-level job's cgroups are made: a place for them, its owner's present groups, and the
// prolog.
#pragma once

#include "agent/lifecycle/lifecycle.h"

namespace bridle::agent {

// Calls `go_on`, at once for most jobs, or else abandons the start.
void get_ready(Lifecycle& lifecycle, const JobPtr& job, const std::function<void()>& go_on);

// For a job that has waited, whose parent cgroup may have gone meanwhile, as it has after a reboot.
void find_parent_cgroup(Launcher& launcher, const JobPtr& job, const std::function<void(Status)>& done);

}  // namespace bridle::agent
