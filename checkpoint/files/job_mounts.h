// Which of a job's mounts a follower marks, and how it gets past one whose server is silent.
#pragma once

#include <functional>

#include "checkpoint/survey/survey.h"

namespace bridle::checkpoint {

bool holds_programs(const Mount& mount);
bool holds_users_files(const Mount& mount);
bool is_nfs(const Mount& mount);

// For a mount that has a server, `mark` runs in a child process, which is given up after a moment.
void mark_each(const std::vector<Mount>& mounts, const std::function<void(const Mount&)>& mark);

}  // namespace bridle::checkpoint
