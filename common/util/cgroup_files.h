// What all that read cgroups need of their paths and their core files. A relative path starts at `directory`.
#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

namespace bridle {

bool is_within(std::string_view path, std::string_view ancestor);
// Those at and beneath a cgroup2 directory, in order and without zombies.
std::vector<pid_t> cgroup_processes(const std::string& path, int directory = AT_FDCWD);
// `state` is "populated" or "frozen". A cgroup that has vanished is neither.
bool cgroup_reports(const std::string& path, std::string_view state, int directory = AT_FDCWD);

}  // namespace bridle
