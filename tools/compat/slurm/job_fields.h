#pragma once

#include <span>

#include "common/model/job_brief.h"
#include "tools/compat/slurm/format_string.h"

namespace bridle::compat::slurm {

// Those of squeue.
std::span<const Field<JobBrief>> job_fields();

}  // namespace bridle::compat::slurm
