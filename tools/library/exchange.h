#pragma once

#include <bridle.pb-c.h>
#include <stdbool.h>

#include "arena.h"

// Everything in this library must be async-signal-safe: no malloc, stdio or locks. Results are 0 or a negated
// errno value.

// Sends a request, with `descriptor` unless that is -1, on a connection of its own. The reply is in `arena`.
// It is a refusal, or null, only with a failure.
int exchange(const Bridle__Request* request, int descriptor, struct Arena* arena,
             const Bridle__Reply** reply);

// The same, with the agent at `socket`, or the usual one if that is null.
int exchange_with(const char* socket, int patience_ms, const Bridle__Request* request, int descriptor,
                  struct Arena* arena, const Bridle__Reply** reply);

// Whether the agent may have carried out a request that failed so, or may yet.
bool is_outcome_unknown(int result);

bool socket_folder_exists(void);
