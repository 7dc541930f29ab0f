// Takes the virtual nodes of a job through its saves and restores together; see docs/architecture.md. A
// generation counts from the commit that follows the last node's word that its image is on disk.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

inline bool has_virtual_nodes(const ClusterJob& job) {
  return job.runtime.nodes > 1 && job.record.sharing.saving.by == SavedBy::kCriu;
}

// Its parts then stop by themselves.
inline bool is_vacated_jointly(const ClusterJob& job) {
  const auto& order = job.runtime.desired.joint;
  return order && order->vacate && order->stage == JointStage::kCommit;
}

// A real node that the job has again keeps its virtual node, whose scratch directory it still has.
std::vector<std::string> keep_places(const std::vector<std::string>& before, std::vector<std::string> nodes);
// For an attempt that has its nodes, and no parts yet.
void plan_virtual_nodes(Cluster& cluster, ClusterJob& job);

// Draws the consequences of what its parts have reported.
void review_joint_order(Cluster& cluster, const ClusterJobPtr& job);

}  // namespace bridle::controller
