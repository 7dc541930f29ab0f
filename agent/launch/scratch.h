#pragma once

#include "agent/core/core.h"

namespace bridle::agent {

// A cluster's job has a directory on each of its nodes. It is root's, so that the agent can keep files there
// that the owner cannot replace; the owner's scratch directory is inside it.

// Whether it is fit to name a directory.
bool is_cluster_id(const JobId& id);
std::string directory_of_part(const ClusterSettings& settings, const JobId& cluster_job);

std::string scratch_of(const ClusterSettings& settings, const JobId& cluster_job);

// Slow. Makes the node's directory for them if need be, and says why a job could not use it.
Status check_scratch(const ClusterSettings& settings);
// Slow. Returns the variables that lead the job to it.
Result<std::vector<std::string>> make_scratch(const ClusterSettings& settings, const DesiredState& desired,
                                              const Credentials& owner, const std::vector<int64_t>& ranks);
void purge_scratch(Core& core, const std::optional<JobId>& cluster_job);

}  // namespace bridle::agent
