#pragma once

#include "common/proto/messages.h"
#include "tools/bridle/command.h"

namespace bridle::cli {

// What `bridle run` does inside a batch job of Slurm's.

// Gives the job a stop time ahead of Slurm's end, if it could use one, and readies it for --requeue.
Status fit_into_slurm_job(const Invocation& invocation, RunRequest& request);
Status requeue_slurm_job();

}  // namespace bridle::cli
