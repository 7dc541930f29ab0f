#pragma once

#include <optional>
#include <string>

#include "tools/bridle/command.h"
#include "tools/client/own_process.h"

namespace bridle::cli {

// The path that an option names, made absolute from the caller's directory. With `agent_opens`, a name for
// one of the caller's descriptors is refused, since it would mean something else there.
Result<std::optional<std::string>> absolute_path(const Invocation& invocation, std::string_view option,
                                                 bool agent_opens);

// Likewise for one of the job's own files. Where the agent opens it, its name may have patterns.
Result<std::optional<std::string>> job_file_path(const Invocation& invocation, std::string_view option,
                                                 bool agent_opens);

}  // namespace bridle::cli
