#pragma once

#include "tools/compat/dialects/draft.h"

namespace bridle::compat {

const Dialect& lsf_dialect();
const Dialect& lcrm_dialect();

// Slurm's, PBS's, LSF's and LCRM's.
std::vector<const Dialect*> all_dialects();

// Those that have a directive at the top of the script.
std::vector<const Dialect*> dialects_in(const Script& script);

}  // namespace bridle::compat
