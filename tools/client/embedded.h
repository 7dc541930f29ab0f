#pragma once

#include <sys/types.h>

#include <string>

#include "tools/client/waiting.h"

namespace bridle::cli {

// Starts `bridled --embedded`, tied to nothing of ours. Returns, with whatever it said, once it listens or
// has given up. Only connecting tells which. It starts none in place of a service that has been stopped.
Result<std::string> start_embedded_agent(const Waiter& waiter);

// Whether this agent is known to have been started otherwise, so that someone else will restart it.
bool is_service(pid_t agent);

}  // namespace bridle::cli
