#pragma once

#include "checkpoint/images/operation.h"

namespace bridle::checkpoint {

// Each fills in the outcome as far as it gets.
Status save(const Operation& operation, Outcome& outcome);
Status restore(const Operation& operation, Outcome& outcome);
// Dumps and restores a job that does nothing.
Status rehearse(Operation& operation, Outcome& outcome);

}  // namespace bridle::checkpoint
