// The cluster's jobs and nodes, as the scheduler sees them.
#pragma once

#include "controller/rounds/cluster.h"
#include "controller/schedule/schedule.h"

namespace bridle::controller {

struct JobRequests {
  std::vector<ClusterJobPtr> jobs;  // for a task that is no job yet, its array
  std::vector<JobRequest> facts;    // in the same order
  std::vector<Host> hosts;
  Time now;

  [[nodiscard]] Situation situation(const Cluster& cluster) const {
    return {cluster.settings.placement, hosts, facts, cluster.accounting.accounts, now};
  }
};

// It cancels the jobs whose --after can no longer be met.
JobRequests requests_of(Cluster& cluster);
// Fails if one of them can no longer be met.
Status check_dependencies(Cluster& cluster, const ClusterJob& job);
// Drops those that are met, or cancels the job, so that it needs no record that may be deleted.
void settle_dependencies(Cluster& cluster, const ClusterJobPtr& job);
void settle_dependencies(Cluster& cluster);
std::vector<Host> hosts_of(const Cluster& cluster);
// Each reason that the job is not put to the scheduler.
std::vector<std::string> why_not_eligible(Cluster& cluster, const ClusterJob& job);
void keep_waiting(Cluster& cluster, const ClusterJobPtr& job, std::vector<std::string> reasons);

// Nothing for a job that does not wait, or that no plan has seen yet.
std::optional<WaitReason> wait_reason_of(const Cluster& cluster, const ClusterJob& job);

}  // namespace bridle::controller
