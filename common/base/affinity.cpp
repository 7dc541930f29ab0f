#include "common/base/affinity.h"

#include <sched.h>

#include <array>

namespace bridle {
namespace {

constexpr int kMostCores = 8192;
using CoreMask = std::array<cpu_set_t, kMostCores / CPU_SETSIZE>;

}  // namespace

CoreList affinity_of(pid_t pid) {
  CoreMask mask{};
  CoreList cores;
  sched_getaffinity(pid, sizeof(mask), mask.data());
  for (int core = 0; core < kMostCores; ++core) {
    if (CPU_ISSET_S(core, sizeof(mask), mask.data())) {
      cores.push_back(core);
    }
  }
  return cores;
}

void narrow_affinity(pid_t pid, const CoreList& cores) {
  CoreMask mask{};
  for (const int core : cores) {
    CPU_SET_S(core, sizeof(mask), mask.data());
  }
  sched_setaffinity(pid, sizeof(mask), mask.data());
}

}  // namespace bridle
