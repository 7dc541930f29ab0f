#pragma once

#include "agent/launch/health.h"
#include "agent/launch/parent_cgroups.h"

namespace bridle::agent {

// What the node has for starting jobs, and whether it is fit to.
struct Launcher {
  Core& core;
  const HelperProgram helper;
  ParentCgroups parent_cgroups{core, helper};
  Health health{core};
};

}  // namespace bridle::agent
