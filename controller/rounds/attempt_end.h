// What becomes of a job once all the parts of its attempt are over: it ends, or waits to run again.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

void end_attempt(Cluster& cluster, const ClusterJobPtr& job);

}  // namespace bridle::controller
