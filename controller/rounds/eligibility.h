// Whether a waiting job may be put to the scheduler, and why it waits.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

// If not, it sees to it that the job is filed again when that may have changed. It cancels a job whose
// --after can no longer be met.
bool check_is_eligible(Cluster& cluster, const ClusterJobPtr& job);
// Each reason that the job is not put to the scheduler.
std::vector<std::string> why_not_eligible(Cluster& cluster, const ClusterJob& job);
void keep_waiting(Cluster& cluster, const ClusterJobPtr& job, std::vector<std::string> reasons);

// For a job that no plan has seen, these are of the jobs ahead of it in its line.
const std::vector<std::string>& reasons_for_waiting(const ClusterJob& job);
// Nothing for a job that does not wait, or that is new.
std::optional<WaitReason> wait_reason_of(const Cluster& cluster, const ClusterJob& job);

}  // namespace bridle::controller
