// Waits for a job on behalf of the person who asked for it.
#pragma once

#include "tools/client/client.h"

namespace bridle::cli {

// Also says why it ended, if that was not by itself.
Result<JobRecord> await_end(Client& client, const JobId& id);

// Cancels a job for a signal that interrupted its caller, and then dies of that signal. A second signal
// cuts the wait short.
[[noreturn]] void cancel_and_die(const JobId& id, int signal);

// Like `await_end`, but a signal that is being caught cancels the job.
Result<JobRecord> wait_or_cancel(const JobId& id);

// Until it is no longer queued, or a signal has been caught. `on_delay` is called if that takes a second.
Result<JobRecord> await_start(const JobId& id, const std::function<void()>& on_delay);

// The first thing that holds the job back, if the controller says at once.
std::optional<std::string> why_it_waits(const JobId& id);

}  // namespace bridle::cli
