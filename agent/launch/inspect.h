#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/state/process.h"
#include "common/base/handles.h"
#include "enforce/cgroup/layout.h"
#include "enforce/policy/access.h"

// Reads other processes' /proc files and the user database. All of it can stall, so it is work for a worker.
namespace bridle {

struct ProcessFacts {
  ProcessRef ref;
  pid_t parent = 0;
  std::string name;
  char state = '?';
  bool kernel_thread = false;
};
Result<ProcessFacts> facts_of(pid_t pid);

struct ProcessOwner {
  Credentials effective;
  std::optional<uid_t> sole_uid;  // if its real, effective, saved and file-system uids agree
};
Result<ProcessOwner> owner_of(pid_t pid);

// A pidfd for that very process, unless it has been reaped.
Fd reopen(const ProcessRef& process);

Identity identity_of(const Credentials& credentials);

Result<Surroundings> surroundings_of(pid_t pid);

// What restricts the process that would not restrict a child of the agent, if anything.
Result<std::optional<std::string>> confinement_of(pid_t pid);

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

}  // namespace bridle
