#pragma once

#include "agent/node.h"

namespace bridle {

// Brings a part into line with its terms. It does nothing to any other job.
void obey_terms(Node& node, const JobPtr& job);

}  // namespace bridle
