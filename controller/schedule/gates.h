#pragma once

#include "common/text/unit_text.h"
#include "controller/schedule/schedule.h"

namespace bridle::placing {

// Over all of the job's nodes.
inline Cpus total_slots(const JobRequest& request) { return {request.demand.slots.milli * request.nodes}; }

bool admits(const Gate& gate, const JobRequest& request);
// For a gate that does not admit the job: "admits only jobs of at least 4 nodes (min_nodes)"
std::string closed_because(const Gate& gate, const JobRequest& request);

// Those of `wanted` that are not among `had`.
std::vector<std::string> missing_from(const std::vector<std::string>& had,
                                      const std::vector<std::string>& wanted);

}  // namespace bridle::placing
