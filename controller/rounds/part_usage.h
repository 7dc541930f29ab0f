// What a job has used, from what its parts have.
#pragma once

#include "controller/model/cluster_job.h"

namespace bridle::controller {

// Sets the record's totals, and each node's share. At least one part must have begun.
void add_up_usage(const ClusterRuntimeState& runtime, JobRecord& record);

// Appends this attempt to the record's history: the CPU time of all its nodes, and the memory of the fullest.
// Only a part that is over, or that has been asked, has a history.
void add_histories(const ClusterRuntimeState& runtime, JobRecord& record);

}  // namespace bridle::controller
