// Puts the cluster to the scheduler, and carries out what it decides.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

void make_plan(Cluster& cluster);
Status begin_migration(Cluster& cluster, const ClusterJobPtr& job, const std::optional<std::string>& to,
                       const std::string& reason);

}  // namespace bridle::controller
