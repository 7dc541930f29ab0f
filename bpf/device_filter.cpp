#include "bpf/device_filter.h"

#include <bpf/bpf.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <cstddef>
#include <vector>

#include "common/base/handles.h"

namespace bridle {
namespace {

using ProgramIds = std::vector<uint32_t>;

template <uint8_t Register>
constexpr bpf_insn load_field(int16_t offset) {
  return {.code = BPF_LDX | BPF_MEM | BPF_W, .dst_reg = Register, .src_reg = BPF_REG_1, .off = offset};
}

template <uint8_t Register>
constexpr bpf_insn skip_unless_equal(uint32_t value, int16_t count) {
  return {
      .code = BPF_JMP | BPF_JNE | BPF_K, .dst_reg = Register, .off = count, .imm = static_cast<int>(value)};
}

void add_verdict(std::vector<bpf_insn>& program, bool allow) {
  program.push_back({.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0, .imm = allow ? 1 : 0});
  program.push_back({.code = BPF_JMP | BPF_EXIT});
}

// The devices are part of the program's text, so it needs no map, and none of the kernel's type information.
// Each is tested on freshly loaded fields, which leaves the verifier one path to follow.
std::vector<bpf_insn> denying_program(std::span<const DeviceNumber> devices) {
  constexpr int kTypeMask = 0xffff;  // the rest of access_type says read, write or mknod
  std::vector<bpf_insn> program;
  for (const DeviceNumber& device : devices) {
    program.insert(program.end(),
                   {load_field<BPF_REG_2>(offsetof(bpf_cgroup_dev_ctx, access_type)),
                    {.code = BPF_ALU64 | BPF_AND | BPF_K, .dst_reg = BPF_REG_2, .imm = kTypeMask},
                    load_field<BPF_REG_3>(offsetof(bpf_cgroup_dev_ctx, major)),
                    load_field<BPF_REG_4>(offsetof(bpf_cgroup_dev_ctx, minor)),
                    skip_unless_equal<BPF_REG_2>(device.block ? BPF_DEVCG_DEV_BLOCK : BPF_DEVCG_DEV_CHAR, 4),
                    skip_unless_equal<BPF_REG_3>(major(device.number), 3),
                    skip_unless_equal<BPF_REG_4>(minor(device.number), 2)});
    add_verdict(program, false);
  }
  add_verdict(program, true);
  return program;
}

// The filters that govern a cgroup, from it and from above.
Result<ProgramIds> filters_of(int cgroup_fd) {
  ProgramIds ids(64);
  while (true) {
    auto count = static_cast<uint32_t>(ids.size());
    const int result =
        bpf_prog_query(cgroup_fd, BPF_CGROUP_DEVICE, BPF_F_QUERY_EFFECTIVE, nullptr, ids.data(), &count);
    if (result != 0 && errno != ENOSPC) {
      return fail_errno("cannot list a cgroup's device filters");
    }
    ids.resize(count);
    if (result == 0) {
      return ids;
    }
  }
}

// Attached without a link, a program belongs to the cgroup and goes with it.
Status attach(const Fd& program, int cgroup_fd) {
  if (bpf_prog_attach(program.get(), cgroup_fd, BPF_CGROUP_DEVICE, BPF_F_ALLOW_MULTI) != 0) {
    return fail_errno("cannot attach a device filter to the job's cgroup");
  }
  return {};
}

// Looks again after each one, because attaching a filter displaces one above that allows overriding.
Status keep_in_force(const ProgramIds& wanted, int cgroup_fd) {
  for (const uint32_t id : wanted) {
    const ProgramIds in_force = TRY(filters_of(cgroup_fd));
    if (std::ranges::find(in_force, id) != in_force.end()) {
      continue;
    }
    const Fd program(bpf_prog_get_fd_by_id(id));
    if (!program) {
      return fail_errno("cannot open device filter {}", id);
    }
    TRY(attach(program, cgroup_fd));
  }
  return {};
}

}  // namespace

Status deny_devices(int cgroup_fd, std::span<const DeviceNumber> devices) {
  if (devices.empty()) {
    return {};
  }
  const std::vector<bpf_insn> text = denying_program(devices);
  const Fd program(
      bpf_prog_load(BPF_PROG_TYPE_CGROUP_DEVICE, "bridle_devices", "", text.data(), text.size(), nullptr));
  if (!program) {
    return fail_errno(
        "cannot load a device filter, which needs CAP_SYS_ADMIN and a kernel with CONFIG_CGROUP_BPF");
  }
  const ProgramIds earlier = TRY(filters_of(cgroup_fd));
  TRY(attach(program, cgroup_fd));
  return keep_in_force(earlier, cgroup_fd);
}

Status copy_device_filters(int from_fd, int to_fd) {
  auto wanted = filters_of(from_fd);
  if (!wanted) {
    // No bpf(), no CONFIG_CGROUP_BPF, or a container that keeps them from the agent.
    const int code = wanted.error().code;
    return code == ENOSYS || code == EINVAL || code == EPERM ? Status() : Failure(wanted.error());
  }
  if (wanted->empty()) {
    return {};
  }
  const ProgramIds earlier = TRY(filters_of(to_fd));
  wanted->insert(wanted->end(), earlier.begin(), earlier.end());
  return keep_in_force(*wanted, to_fd);
}

}  // namespace bridle
