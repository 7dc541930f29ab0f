// What a virtual node has in place of the host's files: its directory, a /dev/shm of its own, the names of
// its peers, and the interfaces of its network in /sys.
#pragma once

#include "checkpoint/formats/formats.h"

namespace bridle::checkpoint {

// Both move the calling process into a new mount namespace.

// For a start or a restore, from within the private network.
Status make_virtual_mounts(const Order& order);
// For a save: those of the job's that hold its files.
Status borrow_virtual_mounts(int init_pidfd);

// Whether the same path on another virtual node is sure to be another file.
bool is_virtual_nodes_own(const std::string& path);

}  // namespace bridle::checkpoint
