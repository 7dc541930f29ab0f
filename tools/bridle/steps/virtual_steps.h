// On a virtual node a step is started by the job's own servers, and by no agent; see tools/step/server.h.
#pragma once

#include "tools/stream/session.h"

namespace bridle::cli {

// As the controller would answer the request.
Result<StepStarted> place_on_virtual_nodes(const ExecRequest& request);
Result<stream::Session> start_on_virtual_nodes(ExecRequest request, const std::vector<std::string>& nodes);

}  // namespace bridle::cli
