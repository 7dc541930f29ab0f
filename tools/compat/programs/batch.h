#pragma once

#include "tools/compat/dialects/draft.h"

namespace bridle::compat {

// The draft of `sbatch` or `qsub`: from the script's directives, its #BRIDLE lines, and then the command
// line. With no operand and no `text`, the script is on standard input.
Result<Draft> draft_from(const Given& given, const Dialect& dialect, const std::optional<std::string>& text);

// Notices follow the announcement, since some tools read both streams as one and take the first line.
Result<JobId> submit_batch(Draft& draft, const Dialect& dialect,
                           const std::function<std::string(const JobId&)>& announcement);

}  // namespace bridle::compat
