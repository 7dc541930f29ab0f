// Takes back from the nodes' receipts whatever the store lacks, because it was put back from a backup or
// lost.
//
// The store says of each node up to which receipt it is complete. After a start the node replays the rest,
// which after an ordinary restart holds no news. If it does hold news, the older jobs wait until every node
// has been heard.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

Status open_resync(Cluster& cluster);
void begin_resync(Cluster& cluster);
void review_resync(Cluster& cluster);
// Compares a heartbeat with what the store has of its node, and asks for what is missing.
void catch_up_with(Cluster& cluster, const std::string& node, const Report& heartbeat);
void on_replay(Cluster& cluster, const std::string& node, const Replay& replay);
[[nodiscard]] bool is_in_doubt(const Cluster& cluster, const ClusterJob& job);
std::string doubt_text(const Cluster& cluster);

// Whether the nodes have gone over to a controller that started later.
bool is_displaced(const Cluster& cluster);

}  // namespace bridle::controller
