#pragma once

#include <sys/types.h>

#include <string>

#include "common/util/result.h"

namespace bridle::agent {

bool host_runs_systemd();
// Slow. Whether systemd is shutting the host down.
bool host_is_shutting_down();

// The system manager's slice that holds a cgroup: "user-1000.slice".
std::string slice_of(std::string_view cgroup_path);

// Has systemd start a scope that is delegated to us, around `keeper`, and waits until it has.
Status start_scope(const std::string& unit, const std::string& slice, pid_t keeper);

}  // namespace bridle::agent
