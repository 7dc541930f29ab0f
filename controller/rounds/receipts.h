// What the controller makes of one receipt that a node replays; see resync.h.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

// Adds what the store lacks of it. A node could submit any of this itself, so believing it gives it nothing.
Status take_receipt(Cluster& cluster, const std::string& node, const Receipt& receipt);
// The node knows what the store does not, so the older jobs are in doubt.
void note_news(Cluster& cluster, const std::string& node);

}  // namespace bridle::controller
