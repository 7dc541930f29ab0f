// What comes before a top-level job's cgroups are made: a place for them, its owner's present groups, and the
// prolog.
#pragma once

#include "agent/node.h"

namespace bridle {

// Calls `go_on`, at once for most jobs, or else abandons the start.
void get_ready(Node& node, const JobPtr& job, const std::function<void()>& go_on);

// For a job that has waited, whose parent cgroup may have gone meanwhile, as it has after a reboot.
void find_home(Node& node, const JobPtr& job, const std::function<void(Status)>& done);

// Slow. The account of a job's owner, who had that name where the job was submitted. Nothing if they had none
// there either. `known_user` tells a user who has gone from a database that is down.
tl::expected<std::optional<Credentials>, Fault> account_of_owner(uid_t uid, const std::string& user,
                                                                 std::optional<uid_t> known_user);

}  // namespace bridle
