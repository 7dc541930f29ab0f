// A job that CRIU saves starts its steps itself, and no agent does. So they are among the processes that are
// saved, and among those whose files are followed. On one node a step is its caller's child; on virtual
// nodes, see tools/step/server.h.
#pragma once

#include "tools/stream/session.h"

namespace bridle::cli {

// Whether the calling process is one of that job's, and the job is of this kind.
bool starts_own_step(const ExecRequest& request);

// As the job knows them, whatever real nodes it has moved to.
Result<std::vector<std::string>> own_nodes(const JobId& job);

// As the controller would answer the request.
Result<StepStarted> place_own_step(const ExecRequest& request);
Result<stream::Session> start_own_step(ExecRequest request, const std::vector<std::string>& nodes);

}  // namespace bridle::cli
