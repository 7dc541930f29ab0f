// Chooses the jobs that one pass of the scheduler sees: all that are placed, and the front of each line.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

struct Candidate {
  Arrival arrival;
  ClusterJobPtr job;  // for a task that is no job yet, its array
  std::optional<int64_t> task;
  int64_t hidden_behind = 0;  // in its line
};

enum class Depth { kFronts, kWhole };
// In order of arrival. It first files the jobs that have changed.
std::vector<Candidate> find_candidates(Cluster& cluster, Depth depth);
JobRequest request_for(const Cluster& cluster, const Candidate& candidate, Time now);

struct JobRequests {
  std::vector<ClusterJobPtr> jobs;  // of the candidates
  std::vector<JobRequest> facts;    // in the same order
  std::span<const Host> hosts;
  Time now;

  [[nodiscard]] Situation situation(const Cluster& cluster) const {
    return {cluster.settings.placement, hosts, facts, cluster.accounting.accounts, now};
  }
};
JobRequests requests_of(Cluster& cluster);

// How many of a line's jobs a pass sees.
int64_t depth_of(const Cluster& cluster, const QueueLine& line);

}  // namespace bridle::controller
