// The mail that a job has asked for. The controller runs no programs, so a node's [notify] sends it.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

// For a job that has changed, and is about to be stored.
void post_mail(Cluster& cluster, ClusterJob& job);
// Sends again what no node has confirmed.
void repeat_mail(Cluster& cluster);

}  // namespace bridle::controller
