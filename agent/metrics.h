#pragma once

#include "agent/api/api.h"
#include "common/metrics/metrics.h"

namespace bridle::agent {

// Anyone can read them, so they hold no job's name or command.
void collect_metrics(Api& api, const std::function<void(Metrics)>& done);

}  // namespace bridle::agent
