// What `submit` and `shell` ask of the controller.
#pragma once

#include "common/proto/messages.h"
#include "tools/bridle/command.h"

namespace bridle::cli {

// `own`, and the options that say where and when a cluster's job runs.
std::vector<Option> with_placement_options(std::vector<Option> own);

// It refuses a job whose files could not be made, as far as this node can tell.
Result<SubmitRequest> submit_request(const Invocation& invocation);
Status check_directories(const SubmitRequest& request);

}  // namespace bridle::cli
