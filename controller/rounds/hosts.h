// The cluster's nodes, as the scheduler sees them.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

void take_offer(Cluster& cluster, Member& member, const Offer& offer);

// Each is good until a node's next report.
std::span<const Host> hosts_of(Cluster& cluster);
const EmptyCluster& empty_cluster(Cluster& cluster);

}  // namespace bridle::controller
