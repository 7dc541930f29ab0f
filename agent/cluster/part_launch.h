// Makes the node's own job out of an assignment from the controller.
#pragma once

#include <string>
#include <string_view>

#include "agent/core/core.h"
#include "agent/launch/fault.h"

namespace bridle::agent {

std::string part_token(const PartId& id, std::string_view submission);
// Slow. Whatever fails here is the node's fault.
tl::expected<Application, Fault> application_for(const Core& core, const ClusterSettings& settings,
                                                 const Assignment& assignment,
                                                 std::optional<uid_t> known_user);

}  // namespace bridle::agent
