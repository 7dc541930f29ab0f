// Stops that a job's nodes must warn it of, and could not know by themselves: a preemption for a higher
// class, and a drain or a preemption on another of its nodes.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

// For a job whose room a plan needs. Returns whether it runs on for now, to have the warning that it asked
// for.
bool give_notice(Cluster& cluster, const ClusterJobPtr& job);
// Tells its nodes of any change. A notice is withdrawn once plans have ceased to need the room.
void review_coming_stop(Cluster& cluster, const ClusterJobPtr& job);

}  // namespace bridle::controller
