#pragma once

#include "agent/node.h"

namespace bridle {

// Sends the warnings that are due, and sets the job's timer for the next.
void review_warnings(Node& node, const JobPtr& job);

// The longest notice that the job, or one nested in it, has asked for.
Duration notice_wanted(const Node& node, const JobPtr& job);

}  // namespace bridle
