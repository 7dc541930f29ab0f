#pragma once

#include "agent/api/call.h"

namespace bridle {

// Runs the command as a job nested in the part, unless its token has already, and answers with its next
// output.
Status exec_in_part(Node& node, const Call& call, const JobPtr& part, const ExecRequest& request);

}  // namespace bridle
