#pragma once

#include "checkpoint/survey/survey.h"

// What in a job stands in the way of a checkpoint, in its user's terms.
namespace bridle::checkpoint {

// For what CRIU would save, but that could not be restored, or not safely. The error's code is EAGAIN.
Status check_restorable(const std::vector<Member>& members, const Order& order);

// Whether it holds a file lock or a socket's address, which a second copy of the job could not have as well.
bool holds_what_only_one_may(const std::vector<Member>& members);

// The likely cause of a dump that has failed.
std::optional<Error> explain_failure(const std::vector<Member>& members);

}  // namespace bridle::checkpoint
