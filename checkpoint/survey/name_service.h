// After one look-up of a user or a group, SSSD's library keeps a connection to its daemon, and the node's
// cache open and mapped. Neither is the job's own state: the library connects again when the daemon hangs up,
// and opens the cache again when that is not the one that it knew.
#pragma once

#include "checkpoint/survey/survey.h"

namespace bridle::checkpoint {

// While the job is frozen. Returns when the daemon has closed its ends too, as CRIU needs.
void hang_up_on_name_service(const std::vector<Member>& members);

bool is_name_service_cache(const std::string& path);

}  // namespace bridle::checkpoint
