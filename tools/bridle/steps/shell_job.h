#pragma once

#include "common/proto/messages.h"

// A job whose command has this command's terminal.
namespace bridle::cli {

// From here on the signals that would end this command are caught, so that no job is left behind.
Status make_shell_job(SubmitRequest& request);

// Waits for it to start, attends it, and returns its exit status.
Result<int> attend_shell_job(const JobId& id, const SubmitRequest& request);

}  // namespace bridle::cli
