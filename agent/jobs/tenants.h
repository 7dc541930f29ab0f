#pragma once

#include "agent/node.h"

// The node's jobs as the room policy sees them.
namespace bridle {

struct Tenants {
  std::vector<JobPtr> jobs;
  std::vector<Tenant> facts;  // in the same order

  void add(const Node& node, const JobPtr& job);
};

// The top-level jobs. Those that are queued are left out while they may not start, as during a drain.
Tenants tenants_of(const Node& node);

Resources demand_of(const Node& node, const Job& job, const Limits& limits);

// Refuses a job that has to fit, and would not even on an empty node.
Status check_could_fit(const Node& node, const Job& job, const Limits& limits);

}  // namespace bridle
