#pragma once

#include "common/proto/messages.h"
#include "tools/bridle/command.h"
#include "tools/client/own_process.h"

namespace bridle::cli {

// The command, options and paths of an invocation. With `spawn`, the agent starts the job.
Result<RunRequest> job_request(const Invocation& invocation, bool spawn);

}  // namespace bridle::cli
