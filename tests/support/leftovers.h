#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

// What the kernel still holds, found without Bridle's help.
namespace bridle::test {

// The cgroups, in every hierarchy, at or beneath one whose name starts with `prefix`. Children come first.
std::vector<std::string> cgroups_named(const std::string& prefix);
// The mount points strictly beneath `directory`, the latest first.
std::vector<std::string> mounts_beneath(const std::string& directory);
// The other processes whose program or working directory is beneath `directory`.
std::vector<pid_t> processes_in(const std::string& directory);

// The cgroups, pins and mounts of the agent with this instance name and state directory.
std::vector<std::string> kernel_leftovers(const std::string& instance, const std::string& state);
// Removes its cgroups, with their processes, and its pins, so that a failed test spoils no other.
void remove_kernel_leftovers(const std::string& instance);

}  // namespace bridle::test
