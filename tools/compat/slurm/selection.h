#pragma once

#include "tools/compat/programs/jobs.h"

namespace bridle::compat::slurm {

// For which jobs Slurm's controller keeps in mind after their end.
constexpr Duration kRecentEnd = std::chrono::minutes(5);

// From --user, --me, --name, --partition, --account and --nodelist.
Result<JobFilter> filter_from(const Given& given);

// The jobs, and for each array its waiting tasks as one. Those that have ended lately come only `with_ended`.
Result<std::vector<JobBrief>> queue_entries(const JobFilter& filter, bool with_ended);

}  // namespace bridle::compat::slurm
