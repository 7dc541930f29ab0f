#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

// Removes those that are over, and replaces nodes that have left service.
void tend_reservations(Cluster& cluster);

}  // namespace bridle::controller
