#pragma once

#include <array>
#include <span>

#include "checkpoint/formats/formats.h"
#include "common/util/handles.h"

// A checkpointable job has PID, mount and IPC namespaces of its own under a tiny init, so that it is one tree
// of processes whose ids are always free.
namespace bridle::checkpoint {

// In the job's own namespace.
constexpr pid_t kInitPid = 1;

using Streams = std::array<Fd, 3>;

// Opens standard streams as the owner. One whose path is "" stays closed.
Result<Streams> open_streams(const Credentials& owner, std::span<const std::string> paths);
// Makes them the calling process's, with /dev/null for any that is closed.
Status take_streams(const Streams& streams);

// A copy of the caller's mounts that follows it, and passes nothing back.
Status copy_mounts();
// Shows the caller's PID namespace in /proc.
Status mount_own_proc();
// For process 1 of a new PID namespace, as root and in the job's own mounts. Nothing that it opened before
// may stay open, but for pipes.
Status isolate();
// Has the next process in the caller's PID namespace get that number, or else the first free one after it.
Status give_next_process(pid_t number);
// A number for the command of the job whose init has that one on the host. Jobs put their numbers in the
// names of files, so no two get the same, and those that start together are far apart.
pid_t first_pid_for(pid_t init);

// Returns only if it fails. The program runs from memory, so that an image does not depend on Bridle's files.
Error become_init(pid_t leader);

}  // namespace bridle::checkpoint
