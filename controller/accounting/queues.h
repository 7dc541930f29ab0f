// Which queue a job enters, and what that gives it.
#pragma once

#include <map>

#include "controller/accounting/accounting.h"
#include "controller/schedule/empty_cluster.h"

namespace bridle::controller {

Result<const Queue*> find_queue(const PlacementSettings& settings, const std::string& name);

// Puts a job that has its bank in the `wanted` queue or the default one, or in the one that this routes it
// to. It says which limits the queue has given the job.
Result<std::vector<std::string>> enter_queue(const Accounting& accounting,
                                             const std::map<std::string, QueueState>& states,
                                             const EmptyCluster& nodes, std::optional<std::string> wanted,
                                             ClusterJob& job);

// For a job whose limits have changed.
Status check_suits_its_queue(const PlacementSettings& settings, const ClusterJob& job);

}  // namespace bridle::controller
