#include "bpf/cgroup_programs.h"

#include <bpf/bpf.h>

#include <algorithm>
#include <array>
#include <vector>

namespace bridle {
namespace {

using ProgramIds = std::vector<uint32_t>;

// Those by number are newer than the oldest headers that Bridle builds with: BPF_LSM_CGROUP, and
// BPF_CGROUP_UNIX_CONNECT with its kin.
constexpr auto kCgroupHooks = std::to_array<int>({BPF_CGROUP_DEVICE,
                                                  BPF_CGROUP_INET_INGRESS,
                                                  BPF_CGROUP_INET_EGRESS,
                                                  BPF_CGROUP_INET_SOCK_CREATE,
                                                  BPF_CGROUP_INET_SOCK_RELEASE,
                                                  BPF_CGROUP_SOCK_OPS,
                                                  BPF_CGROUP_INET4_BIND,
                                                  BPF_CGROUP_INET6_BIND,
                                                  BPF_CGROUP_INET4_POST_BIND,
                                                  BPF_CGROUP_INET6_POST_BIND,
                                                  BPF_CGROUP_INET4_CONNECT,
                                                  BPF_CGROUP_INET6_CONNECT,
                                                  BPF_CGROUP_UDP4_SENDMSG,
                                                  BPF_CGROUP_UDP6_SENDMSG,
                                                  BPF_CGROUP_UDP4_RECVMSG,
                                                  BPF_CGROUP_UDP6_RECVMSG,
                                                  BPF_CGROUP_INET4_GETPEERNAME,
                                                  BPF_CGROUP_INET6_GETPEERNAME,
                                                  BPF_CGROUP_INET4_GETSOCKNAME,
                                                  BPF_CGROUP_INET6_GETSOCKNAME,
                                                  BPF_CGROUP_SYSCTL,
                                                  BPF_CGROUP_GETSOCKOPT,
                                                  BPF_CGROUP_SETSOCKOPT,
                                                  43,
                                                  49,
                                                  50,
                                                  51,
                                                  52,
                                                  53});

// Those that govern a cgroup, from it and from above.
Result<ProgramIds> programs_in_force(int cgroup_fd, int hook) {
  ProgramIds ids(64);
  while (true) {
    auto count = static_cast<uint32_t>(ids.size());
    const int result = bpf_prog_query(cgroup_fd, static_cast<bpf_attach_type>(hook), BPF_F_QUERY_EFFECTIVE,
                                      nullptr, ids.data(), &count);
    // No bpf(), a kernel without the hook, or a container that keeps them from the agent.
    if (result != 0 && (errno == ENOSYS || errno == EINVAL || errno == EPERM)) {
      return ProgramIds();
    }
    if (result != 0 && errno != ENOSPC) {
      return fail_errno("cannot list a cgroup's BPF programs");
    }
    ids.resize(count);
    if (result == 0) {
      return ids;
    }
  }
}

Status attach_program(int cgroup_fd, int hook, const Fd& program) {
  if (bpf_prog_attach(program.get(), cgroup_fd, static_cast<bpf_attach_type>(hook), BPF_F_ALLOW_MULTI) != 0) {
    return fail_errno("cannot attach a device filter or another BPF program to the job's cgroup");
  }
  return {};
}

Result<Fd> open_program(uint32_t id) {
  Fd program(bpf_prog_get_fd_by_id(id));
  if (!program) {
    return fail_errno("cannot open the cgroup's BPF program {}", id);
  }
  return program;
}

// Looks again after each one, because attaching a program displaces one above that allows overriding.
Status keep_in_force(int cgroup_fd, int hook, const ProgramIds& wanted) {
  for (const uint32_t id : wanted) {
    if (std::ranges::count(TRY(programs_in_force(cgroup_fd, hook)), id) == 0) {
      TRY(attach_program(cgroup_fd, hook, TRY(open_program(id))));
    }
  }
  return {};
}

}  // namespace

Status add_cgroup_program(int cgroup_fd, bpf_attach_type hook, const Fd& program) {
  const ProgramIds earlier = TRY(programs_in_force(cgroup_fd, hook));
  TRY(attach_program(cgroup_fd, hook, program));
  return keep_in_force(cgroup_fd, hook, earlier);
}

Result<CgroupPrograms> programs_shed(int from_fd, int to_fd) {
  CgroupPrograms shed;
  for (const int hook : kCgroupHooks) {
    for (const uint32_t id : TRY(programs_in_force(from_fd, hook))) {
      if (std::ranges::count(TRY(programs_in_force(to_fd, hook)), id) == 0) {
        shed.push_back({hook, id, TRY(open_program(id))});
      }
    }
  }
  return shed;
}

Status add_cgroup_programs(int cgroup_fd, const CgroupPrograms& programs) {
  for (const CgroupProgram& each : programs) {
    ProgramIds wanted = TRY(programs_in_force(cgroup_fd, each.hook));
    wanted.insert(wanted.begin(), each.id);
    TRY(keep_in_force(cgroup_fd, each.hook, wanted));
  }
  return {};
}

bool has_device_filter(const CgroupPrograms& programs) {
  return std::ranges::count(programs, BPF_CGROUP_DEVICE, &CgroupProgram::hook) > 0;
}

}  // namespace bridle
