// The controller's metrics. Anyone can read them, so they name no job.
#pragma once

#include "common/metrics/metrics.h"
#include "controller/rounds/cluster.h"

namespace bridle::controller {

// All that a standby has.
Metrics role_metrics(const std::string& name, bool leads, bool has_broker);

// Within a round, since it may file the jobs that have changed.
void add_cluster_metrics(Metrics& metrics, Cluster& cluster);

}  // namespace bridle::controller
