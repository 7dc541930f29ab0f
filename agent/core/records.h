// A job's record as others are to see it.
#pragma once

#include "agent/core/core.h"

namespace bridle::agent {

// With its events. A live job's end shows only once all that follows from it has been done.
JobRecord public_record(Core& core, const Job& job);

Result<JobRecord> stored_record(Core& core, const JobId& id);

std::optional<Transfer> progress_of_operation(const Job& job);

Failure no_such_job(const JobId& id);

}  // namespace bridle::agent
