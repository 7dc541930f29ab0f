#pragma once

#include <linux/bpf.h>

#include <vector>

#include "common/util/handles.h"
#include "common/util/result.h"

// The BPF programs that restrict a cgroup's processes: device filters, and what systemd attaches for settings
// such as IPAddressDeny. Cgroups are given as descriptors of cgroup2 directories.
namespace bridle {

// Adds a program to those that govern the cgroup. It belongs to the cgroup, and goes with it.
Status add_cgroup_program(int cgroup_fd, bpf_attach_type hook, const Fd& program);

// It lasts for as long as this does, even if its cgroup goes.
struct CgroupProgram {
  int hook = 0;
  uint32_t id = 0;
  Fd program;
};
using CgroupPrograms = std::vector<CgroupProgram>;

// Those that a process would escape by moving from one cgroup to the other. None on a host that cannot have
// any.
Result<CgroupPrograms> programs_shed(int from_fd, int to_fd);
Status add_cgroup_programs(int cgroup_fd, const CgroupPrograms& programs);
bool has_device_filter(const CgroupPrograms& programs);

}  // namespace bridle
