// The network of a job on virtual nodes. Each has a namespace with two interfaces: eth0, a VXLAN device that
// leads to the others, and gate0, which leads to the site through bridle-gateway. All of it goes when the
// namespace's last process has gone.
#pragma once

#include "checkpoint/formats/formats.h"
#include "common/util/handles.h"

namespace bridle::checkpoint {

// Moves the calling process into new network and UTS namespaces. The link is open.
Status make_private_network(const Order& order);

// While it is closed, whatever the node sends to the others is lost without a sign, and TCP sends it again
// later. `space` is the namespace, or a pidfd of a process in it.
Status set_link(int space, bool open);

// Fails with EAGAIN if that process's namespace has a connection that is still opening or closing. CRIU would
// not see it, and its other end would be reset.
Status check_connections_are_settled(pid_t pid);

}  // namespace bridle::checkpoint
