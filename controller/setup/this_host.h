// `bridle-controller init --here`: a cluster whose broker, controller and one node are all this host.
#pragma once

#include <string>
#include <vector>

#include "common/util/result.h"

namespace bridle::setup {

// Where it keeps what `add-node` needs.
constexpr std::string_view kOwnSiteFolder = "/etc/bridle-cluster";

// Says what this host lacks, before anything is changed.
Status check_this_host();
Result<std::string> own_node_name();
// Runs each in a shell, in that folder, and stops at the first that fails.
Status run_in(const std::string& folder, const std::vector<std::string>& commands);

}  // namespace bridle::setup
