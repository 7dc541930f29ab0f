#pragma once

#include "common/model/job_brief.h"
#include "tools/client/client.h"

namespace bridle::cli {

// Of every page, in no useful order.
Result<std::vector<JobBrief>> fetch_briefs(Client& client, BriefsRequest request);

}  // namespace bridle::cli
