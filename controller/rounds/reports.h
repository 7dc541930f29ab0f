// What nodes say of themselves and of their parts. A node is believed only about parts that it was given.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

void on_report(Cluster& cluster, const std::string& node, Report report);
void on_hello(Cluster& cluster, const std::string& node, const Hello& hello);
void take_part_report(Cluster& cluster, const std::string& node, PartReport report);
// For a part whose node will never say how it ended.
void lose_part(Cluster& cluster, const ClusterJobPtr& job, const std::string& node, std::string why);
void ask_for_heartbeats(Cluster& cluster);

}  // namespace bridle::controller
