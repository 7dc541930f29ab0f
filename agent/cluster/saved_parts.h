#pragma once

#include "common/model/job_record.h"

namespace bridle::agent {

class Link;

// A part that has stopped keeps its image and its scratch directory, in case its job comes back. The job may
// end on another node, or on none. So for as long as there are such parts, this asks the controller about
// their jobs, ever less often, and clears away those whose jobs have ended and have no image.
void watch_saved_parts(Link& link);

// For any job whose image is being removed for its age.
void report_expired_image(Link& link, const JobRecord& record);

}  // namespace bridle::agent
