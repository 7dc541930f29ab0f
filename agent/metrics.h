#pragma once

#include "agent/api/api.h"

namespace bridle::agent {

// Replaces the metrics file, off the loop, and then calls `done`. Anyone can read that file, so it holds no
// job's name or command.
void write_metrics(Api& api, const std::string& file, std::function<void(const Status&)> done);

}  // namespace bridle::agent
