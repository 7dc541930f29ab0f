#pragma once

#include <linux/bpf.h>

#include "common/base/handles.h"
#include "common/base/result.h"

// The BPF programs that restrict a cgroup's processes: device filters, and what systemd attaches for settings
// such as IPAddressDeny. Cgroups are given as descriptors of cgroup2 directories.
namespace bridle {

// Adds a program to those that govern the cgroup. It belongs to the cgroup, and goes with it.
Status add_cgroup_program(int cgroup_fd, bpf_attach_type hook, const Fd& program);

// Attaches to `to_fd` the programs that govern `from_fd` and do not govern `to_fd` yet, so that a job keeps
// the restrictions of the cgroup that it came from. Does nothing on a host that cannot have any.
Status copy_cgroup_programs(int from_fd, int to_fd);

// Whether a process that moved from one to the other would escape a program.
Result<bool> sheds_cgroup_programs(int from_fd, int to_fd);

}  // namespace bridle
