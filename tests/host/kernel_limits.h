#pragma once

#include <sched.h>

#include <string>
#include <vector>

#include "tests/support/agent.h"

// A job's limits as the kernel holds them, in the same form on both cgroup layouts.
namespace bridle::test {

constexpr int64_t kMebibyte = 1 << 20;

inline bool uses_cgroup_v1() { return !std::filesystem::exists("/sys/fs/cgroup/cgroup.controllers"); }

inline std::vector<int> cores_of_this_test() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof(allowed), &allowed);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) {
      cores.push_back(core);
    }
  }
  return cores;
}

// -1 for no limit.
inline int64_t limit_in_file(const Agent& agent, const std::string& id, const char* v1_file,
                             const char* v2_file) {
  constexpr int64_t kV1Unlimited = int64_t{1} << 62;
  const std::string text = agent.control(id, uses_cgroup_v1() ? v1_file : v2_file).value();
  return text.starts_with("max") || std::stoll(text) >= kV1Unlimited ? -1 : std::stoll(text);
}

// Microseconds in every 100,000.
inline int64_t kernel_cpu_quota(const Agent& agent, const std::string& id) {
  return limit_in_file(agent, id, "cpu.cfs_quota_us", "cpu.max");
}

inline double kernel_slots(const Agent& agent, const std::string& id) {
  return static_cast<double>(limit_in_file(agent, id, "cpu.shares", "cpu.weight")) /
         (uses_cgroup_v1() ? 1024 : 100);
}

inline int64_t kernel_memory(const Agent& agent, const std::string& id) {
  return limit_in_file(agent, id, "memory.limit_in_bytes", "memory.max");
}

inline int64_t kernel_swap(const Agent& agent, const std::string& id) {
  const int64_t limit = limit_in_file(agent, id, "memory.memsw.limit_in_bytes", "memory.swap.max");
  return uses_cgroup_v1() && limit >= 0 ? limit - kernel_memory(agent, id) : limit;
}

inline int64_t kernel_pids(const Agent& agent, const std::string& id) {
  return limit_in_file(agent, id, "pids.max", "pids.max");
}

// A line for each disk that has a limit.
inline std::string kernel_io_rules(const Agent& agent, const std::string& id) {
  return agent.control(id, uses_cgroup_v1() ? "blkio.throttle.write_bps_device" : "io.max").value();
}

}  // namespace bridle::test
