#pragma once

#include "agent/launch/gpu_finder.h"
#include "agent/launch/gpu_lock.h"
#include "agent/launch/health.h"
#include "agent/launch/parent_cgroups.h"

namespace bridle::agent {

// What the node has for starting jobs, and whether it is fit to.
struct Launcher {
  Core& core;
  const HelperProgram helper;
  ParentCgroups parent_cgroups{core, helper};
  Health health{core};
  GpuFinder gpu_finder{core, health};
  GpuLock gpu_lock{core, health};
};

}  // namespace bridle::agent
