// Checkpoints of a job on several nodes that saves itself. Its nodes keep no image: its record says that it
// can go on, and that may be on any nodes.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

inline bool is_spread(const ClusterJob& job) { return job.runtime.nodes > 1; }
// Of each node, as its limits are.
Uncharged time_used(const ClusterJob& job);

// Acts on what a part says about saving. False if the event adds nothing to the record.
bool follow_saving(Cluster& cluster, const ClusterJobPtr& job, const Part& part, Event& event);
// Whether it is a node's word that it has told its processes to save themselves and exit.
bool begins_vacate(const Event& event);

bool runs_command(const ClusterJob& job, const Part& part);
bool has_saved_itself(const ClusterJob& job, const Part& part);
// Whether each of these parts that runs the command has saved itself or finished, and not all have finished.
bool have_saved_themselves(const ClusterJob& job, const std::vector<Part>& parts);
void count_generation(ClusterJob& job);

}  // namespace bridle::controller
