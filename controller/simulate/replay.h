#pragma once

#include "controller/schedule/schedule.h"
#include "controller/simulate/trace.h"

namespace bridle::simulator {

struct Machine {
  int64_t cpus = 0;
  int64_t node_cpus = 0;                  // with as many as all, a job may have any of them
  std::map<std::string, int64_t> shares;  // by group; one that is not here has 1
};

// Puts the jobs through the scheduler, each group as a bank, and fills in their waits.
void replay(std::vector<TraceJob>& jobs, const Machine& machine, const PlacementSettings& settings);

}  // namespace bridle::simulator
