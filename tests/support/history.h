#pragma once

#include <functional>
#include <string>

#include "common/model/job_record.h"

namespace bridle::test {

// Adds copies of the first job's record and events to the store of a daemon that is stopped, written as the
// daemons write them. `vary` may change each.
void multiply_first_record(const std::string& path, const std::string& id_prefix, int copies,
                           const std::function<void(JobRecord&)>& vary = nullptr);

}  // namespace bridle::test
