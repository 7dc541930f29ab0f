// Requests that name an array, a range of its tasks, or a task that is no job yet.
#pragma once

#include "controller/api/api.h"

namespace bridle::controller {

// False if the request is for its usual handler. Otherwise it sees to it that the call is answered.
Result<bool> serve_on_tasks(Api& api, const Call& call, const Request& request);

// Fails unless the id names a job or a task that the caller may know of.
Status check_exists(Cluster& cluster, const Call& call, const JobId& id);

}  // namespace bridle::controller
