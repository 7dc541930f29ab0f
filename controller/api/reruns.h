// What arrays need of running jobs again.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

// Lets the jobs and tasks wait again that were cancelled only because these ended as they did.
Status requeue_dependents(Cluster& cluster, std::vector<JobId> blockers, const std::string& token);

}  // namespace bridle::controller
