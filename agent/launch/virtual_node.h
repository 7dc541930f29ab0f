// What differs in the start of a job's virtual node; see common/model/virtual_nodes.h.
#pragma once

#include "agent/core/core.h"
#include "agent/state/plans.h"

namespace bridle::agent {

// The names by which the job knows its nodes.
std::vector<std::string> nodes_as_seen(const DesiredState& desired);
size_t index_of_node(const ClusterSettings& settings, const DesiredState& desired);

Status adapt_to_virtual_node(const Core& core, const Job& job, LaunchPlan& plan);

// Those of its processes that have that name.
std::vector<pid_t> processes_named(const Job& job, std::string_view name);

}  // namespace bridle::agent
