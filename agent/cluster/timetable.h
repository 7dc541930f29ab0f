#pragma once

#include "agent/node.h"

namespace bridle {

// Switches the cluster's gangs by this node's own clock, as their terms say, and sets the timer for the next
// turn.
void follow_timetable(Node& node);

}  // namespace bridle
