// A plan sees only the front of each line. So now and then a survey puts the whole queue to the scheduler, on
// a worker. It gives the other jobs their places and estimates, and singles out for the next plan any that
// could start ahead of the like jobs before it. It decides nothing.
#pragma once

#include "controller/rounds/cluster.h"

namespace bridle::controller {

// Within a round.
void survey_if_due(Cluster& cluster);

// Gives a waiting job what a pass has found out about it, apart from its place and its reasons.
void take_outlook(ClusterJob& job, const Decision& decision, bool is_first);
std::vector<std::string> reasons_in(Decision&& decision);

}  // namespace bridle::controller
