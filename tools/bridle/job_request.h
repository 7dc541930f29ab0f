#pragma once

#include "common/proto/messages.h"
#include "tools/bridle/command.h"

namespace bridle::cli {

Result<std::string> random_token();
// Ours, with where the job was asked for.
std::vector<std::string> environment_for_job();

// The command, options and paths of an invocation. With `spawn`, the agent starts the job.
Result<RunRequest> job_request(const Invocation& invocation, bool spawn);

}  // namespace bridle::cli
