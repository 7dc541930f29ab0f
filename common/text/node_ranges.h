#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/util/result.h"

// Lists of nodes in the short form that clusters use: "node[01-04,09],login".
namespace bridle {

// It keeps their order.
std::string format_node_ranges(std::span<const std::string> nodes);

Result<std::vector<std::string>> parse_node_ranges(std::string_view text);

}  // namespace bridle
