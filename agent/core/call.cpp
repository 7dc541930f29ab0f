#include "agent/core/call.h"

namespace bridle::agent {

Status check_paths(std::initializer_list<std::optional<std::string>> paths) {
  constexpr size_t kLongestPath = 4096;
  for (const auto& path : paths) {
    if (path && (!path->starts_with('/') || path->size() >= kLongestPath)) {
      return fail("a job's paths must be absolute, and shorter than {} bytes", kLongestPath);
    }
  }
  return {};
}

}  // namespace bridle::agent
