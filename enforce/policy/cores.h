// Chooses the cores of a job.
#pragma once

#include <vector>

#include "common/util/units.h"

namespace bridle {

// The sets of logical CPUs that share something: a core, a cache, a memory node or a package. Of any two sets
// that overlap, one holds the other.
using Topology = std::vector<CoreList>;

// `count` of the free ones, from the smallest set that has so many. Of equal sets it takes the fullest, so
// that whole ones are left for wider jobs, and of those the first from `start` on. Empty if too few are free.
CoreList choose_cores(const Topology& topology, const CoreList& free, size_t count, size_t start = 0);

}  // namespace bridle
