#pragma once

#include "common/util/handles.h"

namespace bridle::checkpoint {

// It does not block, and has no bound on its events or marks. `kind` is its class and what it reports.
Fd make_fanotify_group(unsigned kind);

}  // namespace bridle::checkpoint
