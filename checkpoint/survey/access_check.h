#pragma once

#include <span>

#include "checkpoint/survey/survey.h"

namespace bridle::checkpoint {

// CRIU reopens a job's files by name, as root, and the owner controls those names. This finds whether the
// owner could open each file, mapping and directory that the processes hold, with the same access. `excused`
// are files of CRIU's own, which it closes before the job runs.
Status check_access(const std::vector<Member>& members, const Credentials& owner,
                    std::span<const std::string> excused);

}  // namespace bridle::checkpoint
