#pragma once

#include "controller/schedule/board.h"

namespace bridle {

// The cluster with no job on it and every node up. It is costly to make for many nodes, and cheap to ask.
class EmptyCluster {
 public:
  EmptyCluster(const PlacementSettings& settings, std::vector<Host> hosts)
      : hosts_(std::move(hosts)), situation_{settings, hosts_, {}, accounts_}, board_(situation_) {}

  // Refuses a job that would not start even there, by the gate or size in its way.
  [[nodiscard]] Status check_could_run(JobRequest request) const;
  [[nodiscard]] std::span<const Host> hosts() const { return hosts_; }

 private:
  std::vector<Host> hosts_;
  Accounts accounts_;
  Situation situation_;
  placing::Board board_;
};

}  // namespace bridle
