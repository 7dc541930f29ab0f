#pragma once

#include "common/proto/messages.h"

namespace bridle::cli {

struct RelayOptions {
  std::optional<int> vacate_on;
  bool summary = false;
};

// Has the agent start the job, stands in for it with our streams and signals, and returns its last record.
// Where the agent refuses it, that is the answer.
Result<std::variant<JobRecord, Refusal>> run_relayed(RunRequest request, const RelayOptions& options);

}  // namespace bridle::cli
