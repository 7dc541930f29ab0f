#pragma once

#include <bridle.pb-c.h>
#include <stdbool.h>

#include "arena.h"

// Everything in this library must be async-signal-safe: no malloc, stdio or locks. Results are 0 or a negated
// errno value.

// Sends a request, with `descriptor` unless that is -1, on a connection of its own. The reply is in `arena`,
// and is never a refusal.
int exchange(const Bridle__Request* request, int descriptor, struct Arena* arena,
             const Bridle__Reply** reply);

// Whether the agent may have carried out a request that failed so, or may yet.
bool is_outcome_unknown(int result);

bool socket_folder_exists(void);
