// The host's cores, caches and memory, from hwloc.
#pragma once

#include <hwloc.h>

#include "common/util/handles.h"
#include "common/util/result.h"
#include "common/util/units.h"

namespace bridle::step {

class Topology {
 public:
  static Result<Topology> load();

  // The logical CPUs of each part of the host, from packages down to single ones.
  [[nodiscard]] std::vector<CoreList> sets() const;
  // Divides the CPUs that this process may use into as many runs of neighbours. Empty if there are too few.
  [[nodiscard]] std::vector<CoreList> divide(size_t count) const;
  [[nodiscard]] hwloc_topology_t handle() const { return topology_.get(); }

 private:
  Handle<hwloc_topology, hwloc_topology_destroy> topology_;
};

}  // namespace bridle::step
