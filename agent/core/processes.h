#pragma once

#include <optional>
#include <string>

#include "agent/state/process.h"
#include "common/util/handles.h"
#include "common/util/result.h"

// Reads other processes' /proc files. All of it can stall, so it is work for a worker.
namespace bridle::agent {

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

Result<Surroundings> surroundings_of(pid_t pid);

// What restricts the process that would not restrict a child of the agent, if anything.
Result<std::optional<std::string>> confinement_of(pid_t pid);

}  // namespace bridle::agent
