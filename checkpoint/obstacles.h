#pragma once

#include "checkpoint/survey.h"

// What in a job stands in the way of a checkpoint, in its user's terms.
namespace bridle::checkpoint {

// For what CRIU would save, but that could not be restored, or not safely. The error's code is EAGAIN.
Status check_restorable(const std::vector<Member>& members, const Credentials& owner);

// The likely cause of a dump that has failed.
std::optional<Error> explain_failure(const std::vector<Member>& members);

}  // namespace bridle::checkpoint
