#pragma once

#include <sys/types.h>

#include "common/util/handles.h"
#include "common/util/result.h"

namespace bridle {

Result<Fd> open_pidfd(pid_t pid);
// The process's id in our PID namespace. Fails if `pidfd` is no pidfd, or the process has been reaped.
Result<pid_t> pid_of(int pidfd);
Status signal_process(int pidfd, int signal);
// With a value, as by sigqueue.
Status queue_signal(int pidfd, int signal, int value);
// True once every thread has exited, whether or not the process has been reaped.
bool has_exited(int pidfd);

}  // namespace bridle
