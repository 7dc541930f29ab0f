#pragma once

#include <map>
#include <optional>

#include "common/proto/messages.h"
#include "common/store/database.h"

namespace bridle {

struct UsageContext {
  std::string_view id_prefix;
  std::optional<uid_t> viewer;  // absent for one who may see all
  std::string viewer_name;
  std::map<JobId, Usage> running;  // newer than what is stored
  Time now = time_now();
};

// Reads every row in range, on a connection of its own, so that it can run beside a daemon's loop. It reads a
// job's record only if the job ran across an edge of the period.
Result<UsageReport> sum_usage(const Reader& reader, const UsageRequest& request, const UsageContext& context);

// What users' processes have just had outside any job, by their names.
Status add_outside_use(Database& database, const std::map<std::string, Duration>& cpu);

}  // namespace bridle
