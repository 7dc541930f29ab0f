#include "bpf/device_filter.h"

#include <bpf/bpf.h>
#include <sys/sysmacros.h>

#include <cstddef>
#include <vector>

#include "bpf/cgroup_programs.h"

namespace bridle {
namespace {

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
  return add_cgroup_program(cgroup_fd, BPF_CGROUP_DEVICE, program);
}

}  // namespace bridle
