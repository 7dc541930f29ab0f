// A job as the scheduler sees it.
#pragma once

#include "controller/model/cluster_job.h"
#include "controller/schedule/schedule.h"

namespace bridle::controller {

JobRequest request_of(const ClusterJob& job, Time now = time_now());

}  // namespace bridle::controller
