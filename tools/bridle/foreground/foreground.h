#pragma once

#include "common/proto/messages.h"

namespace bridle::cli {

struct ForegroundOptions {
  // As they were typed: unlike the request's absolute paths, these work in a directory whose ancestors the
  // caller may not search.
  JobPaths paths;
  std::optional<std::string> directory;
  bool summary = false;
};

// Runs the job as our own child, and returns the status to exit with.
Result<int> run_in_foreground(const RunRequest& request, std::vector<std::string> environment,
                              const ForegroundOptions& options);

}  // namespace bridle::cli
