#pragma once

#include "controller/schedule/schedule.h"

namespace bridle::placing {

// Over all of the job's nodes.
inline Cpus total_slots(const Claim& claim) { return {claim.demand.slots.milli * claim.nodes}; }

bool admits(const Gate& gate, const Claim& claim);
// For a gate that does not admit the job: "admits only jobs of at least 4 nodes (min_nodes)"
std::string closed_because(const Gate& gate, const Claim& claim);

// "1 node", "2 nodes"
std::string counted(int64_t count, std::string_view noun);
std::string counted(Cpus count, std::string_view noun);
// Those of `wanted` that are not among `had`.
std::vector<std::string> missing_from(const std::vector<std::string>& had,
                                      const std::vector<std::string>& wanted);

}  // namespace bridle::placing
