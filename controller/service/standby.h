#pragma once

#include "controller/service/service.h"
#include "controller/store/postgres.h"

namespace bridle::controller {

// Runs the loop until this controller has the lock, for which it first tries after `pause`. Null if it is
// stopped before that.
Result<std::unique_ptr<Postgres>> stand_by(Service& service, const std::string& postgres, Duration pause);

}  // namespace bridle::controller
