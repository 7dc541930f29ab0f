#include "tools/step/topology.h"

#include <algorithm>

#include "common/util/affinity.h"

namespace bridle::step {

Result<Topology> Topology::load() {
  // Its plugins find devices, and its x86 part visits every CPU. They would take most of a step's start.
  setenv("HWLOC_PLUGINS_PATH", "", 1);
  setenv("HWLOC_COMPONENTS", "-x86", 1);
  hwloc_topology_t made = nullptr;
  Topology topology;
  if (hwloc_topology_init(&made) == 0) {
    topology.topology_.reset(made);
    hwloc_topology_set_flags(made, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  }
  if (made == nullptr || hwloc_topology_load(made) != 0) {
    return fail_errno("hwloc cannot read the host's topology");
  }
  return topology;
}

std::vector<CoreList> Topology::sets() const {
  std::vector<CoreList> sets;
  for (int depth = 0; depth < hwloc_topology_get_depth(handle()); ++depth) {
    for (hwloc_obj_t part = hwloc_get_obj_by_depth(handle(), depth, 0); part != nullptr;
         part = part->next_cousin) {
      CoreList cores;
      for (int core = hwloc_bitmap_first(part->cpuset); core >= 0;
           core = hwloc_bitmap_next(part->cpuset, core)) {
        cores.push_back(core);
      }
      if (!cores.empty() && std::ranges::count(sets, cores) == 0) {
        sets.push_back(std::move(cores));
      }
    }
  }
  return sets;
}

std::vector<CoreList> Topology::divide(size_t count) const {
  const CoreList allowed = affinity_of(0);
  std::vector<int> in_order;
  for (hwloc_obj_t cpu = hwloc_get_obj_by_type(handle(), HWLOC_OBJ_PU, 0); cpu != nullptr;
       cpu = cpu->next_cousin) {
    if (const int core = static_cast<int>(cpu->os_index); std::ranges::binary_search(allowed, core)) {
      in_order.push_back(core);
    }
  }
  std::vector<CoreList> runs(in_order.size() < count ? 0 : count);
  for (size_t index = 0; index < in_order.size() && !runs.empty(); ++index) {
    CoreList& run = runs[index * count / in_order.size()];
    run.insert(std::ranges::lower_bound(run, in_order[index]), in_order[index]);
  }
  return runs;
}

}  // namespace bridle::step
