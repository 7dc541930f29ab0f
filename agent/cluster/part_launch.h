// Makes the node's own job out of an assignment from the controller.
#pragma once

#include <string>
#include <string_view>

#include "agent/launch/accept.h"
#include "common/proto/cluster_messages.h"

namespace bridle {

std::string part_token(const PartId& id, std::string_view submission);
// Slow. Whatever fails here is the node's fault.
tl::expected<Application, Fault> application_for(const Node& node, const ClusterSettings& settings,
                                                 const Assignment& assignment,
                                                 std::optional<uid_t> known_user);

}  // namespace bridle
