// How a node stands, as people are shown it.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

// Why a node gets no jobs, where that needs more words than "down".
std::optional<std::string> trouble_of(const Member& member);
NodeRecord record_of(const Cluster& cluster, const std::string& name, const Member& member);

}  // namespace bridle::controller
