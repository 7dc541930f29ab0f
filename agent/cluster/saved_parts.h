#pragma once

#include "agent/node.h"

namespace bridle {

// A part that has stopped keeps its image and its scratch directory, in case its job comes back. The job may
// end on another node, or on none. So for as long as there are such parts, this asks the controller about
// their jobs, ever less often, and clears away those whose jobs have ended and have no image.
void watch_saved_parts(Node& node);

// For any job whose image is being removed for its age.
void report_expired_image(Node& node, const JobRecord& record);

}  // namespace bridle
