// The namespaces of a job's caller, in which the agent acts for it. All of this can stall.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "agent/state/process.h"
#include "common/util/handles.h"
#include "common/util/result.h"

namespace bridle::agent {

struct OpenNamespace {
  NamespaceRef ref;
  Fd fd;  // closed where it is the agent's own
};
using Namespaces = std::shared_ptr<const std::vector<OpenNamespace>>;

// Those that a helper can enter: all but the PID and user namespaces, which count as confinement.
Result<Namespaces> namespaces_of(pid_t pid);
// The host's own. As a service, the agent has others.
inline Result<Namespaces> host_namespaces(bool under_systemd) {
  return namespaces_of(under_systemd ? 1 : getpid());
}
// Finds them again after a restart: in the agent itself, the host's init or `member`.
Result<Namespaces> find_namespaces(const std::vector<NamespaceRef>& wanted, std::optional<pid_t> member);

std::vector<NamespaceRef> refs_of(const Namespaces& namespaces);
std::optional<uint64_t> namespace_inode(pid_t pid, std::string_view kind);

}  // namespace bridle::agent
