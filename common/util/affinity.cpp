#include "common/util/affinity.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace bridle {
namespace {

constexpr int kMostCores = 8192;
using CoreMask = std::array<cpu_set_t, kMostCores / CPU_SETSIZE>;

bool set_affinity(pid_t pid, const CoreList& cores) {
  CoreMask mask{};
  for (const int core : cores) {
    CPU_SET_S(core, sizeof(mask), mask.data());
  }
  return sched_setaffinity(pid, sizeof(mask), mask.data()) == 0;
}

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

// Since Linux 6.2 a thread keeps to the mask that it was given even when its cpuset is widened later. So it
// is given none unless `cores` is narrower than the cpuset.
void narrow_affinity(pid_t pid, const CoreList& cores) {
  const CoreList before = affinity_of(pid);
  CoreMask every_core{};
  std::memset(every_core.data(), ~0, sizeof(every_core));
  sched_setaffinity(pid, sizeof(every_core), every_core.data());
  if (!std::ranges::includes(cores, affinity_of(pid)) && !set_affinity(pid, cores)) {
    set_affinity(pid, before);
  }
}

}  // namespace bridle
