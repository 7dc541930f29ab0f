// --after, between whole jobs. arrays.h has the kind that goes task by task.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

// Nothing while that is still open.
std::optional<bool> is_met(Cluster& cluster, const Dependency& dependency);
// "--after ok:c12"
std::string option_for(const Dependency& dependency);

// Whether all are met. Otherwise the job is cancelled, or is among the dependents of one that it waits for.
bool follow_dependencies(Cluster& cluster, const ClusterJobPtr& job);
// Fails if one of them can no longer be met.
Status check_dependencies(Cluster& cluster, const ClusterJob& job);
// Drops those that are met, or cancels the job, so that it needs no record that may be deleted.
void settle_dependencies(Cluster& cluster, const ClusterJobPtr& job);
void settle_dependencies(Cluster& cluster);

}  // namespace bridle::controller
