// From before a job goes on without all of its memory until that has arrived and been checked, its cgroup has
// a mark: an extended attribute, which outlasts the pager and the agent, and goes with the cgroup.
#pragma once

#include <optional>
#include <string>

#include "common/util/result.h"

namespace bridle::checkpoint {

constexpr const char* kPagerName = "bridle-pager";

// `fault` is what has gone wrong if the mark is still there once the pager has gone.
Status set_paging_mark(const std::string& cgroup, std::string_view fault);
void clear_paging_mark(const std::string& cgroup);
std::optional<std::string> paging_mark(const std::string& cgroup);

bool has_pager(const std::string& follower_cgroup);

}  // namespace bridle::checkpoint
