// One attempt at a job: from its placement on some nodes until all their parts are over.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

void place(Cluster& cluster, const ClusterJobPtr& job, std::vector<std::string> nodes);
void assign(Cluster& cluster, const ClusterJob& job, const Part& part);
void conclude_job(Cluster& cluster, const ClusterJobPtr& job, EndReason reason);
// Puts a job that has no parts back in the queue or, with an image and unless it `comes_back`, on the image
// store.
// Its next attempt runs the command from the beginning, with its time limits afresh.
void start_over(ClusterJob& job);
void wait_again(ClusterJob& job, bool comes_back);
void set_desired_phase(Cluster& cluster, const ClusterJobPtr& job, DesiredPhase phase, std::string reason);
// For a vacate that has failed: a job that was to move runs on, and one that was to yield is suspended.
void take_setback(Cluster& cluster, const ClusterJobPtr& job, const std::string& setback);
// Ends a job, placed or not. `why` is recorded.
void end_job(Cluster& cluster, const ClusterJobPtr& job, EndReason reason, Event why,
             std::optional<Duration> grace = std::nullopt);
// Draws the consequences of what its parts have reported.
void review_parts(Cluster& cluster, const ClusterJobPtr& job);
void sum_parts(const ClusterRuntimeState& runtime, JobRecord& record);

}  // namespace bridle::controller
