#pragma once

#include <string>
#include <string_view>

namespace bridle {

struct JobId {
  std::string text;

  auto operator<=>(const JobId&) const = default;
};

// The controller's ids begin with this, and a node's own do not.
constexpr std::string_view kClusterPrefix = "c";

}  // namespace bridle
