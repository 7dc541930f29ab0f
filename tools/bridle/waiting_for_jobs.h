// Waits for a job on behalf of the person who asked for it.
#pragma once

#include "tools/client/client.h"

namespace bridle::cli {

// Also says why it ended, if that was not by itself.
Result<JobRecord> await_end(Client& client, const JobId& id);

// Cancels a job for a signal that interrupted its caller, and then dies of that signal. A second signal
// cuts the wait short.
[[noreturn]] void cancel_and_die(const JobId& id, int signal);

}  // namespace bridle::cli
