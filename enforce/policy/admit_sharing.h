#pragma once

#include "common/model/job_record.h"
#include "common/model/limits.h"
#include "enforce/policy/access.h"

namespace bridle {

struct SharingContext {
  Limits limits;
  bool can_run_again = false;     // only a job that the agent starts can
  std::optional<Sharing> parent;  // of a nested job
};

// What was asked, where it can hold, with those of the site's defaults that suit the job.
Result<Sharing> admit_sharing(const Sharing& asked, const Settings& settings, const Identity& caller,
                              const SharingContext& context);

// Whoever asks for a job to be restored wants it to run, and so lifts its suspensions, if they may.
Status lift_to_restore(JobRecord& record, bool by_operator);

}  // namespace bridle
