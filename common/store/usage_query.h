#pragma once

#include <optional>
#include <string>

#include "common/proto/messages.h"
#include "common/store/database.h"

namespace bridle {

// Reads every record in range, on a connection of its own, so that it can run beside the agent's loop.
Result<UsageReport> sum_usage(const Reader& reader, const UsageRequest& request,
                              std::optional<uid_t> only_user);

}  // namespace bridle
