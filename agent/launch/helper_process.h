#pragma once

#include <memory>
#include <mutex>

#include "agent/core/namespaces.h"
#include "agent/state/plans.h"
#include "common/proto/messages.h"

namespace bridle::agent {

// A running bridle-helper. Until it gets its plan it does nothing, and it exits if its socket is closed.
struct HelperProcess {
  pid_t pid = 0;
  Fd pidfd;
  Fd socket;

  [[nodiscard]] Status send(const Plan& plan) const { return send_bytes(encode(plan)); }
  [[nodiscard]] Status send_bytes(std::string_view plan) const;
  // Once the socket is readable: why the helper failed, if it did.
  [[nodiscard]] std::optional<Refusal> outcome() const;
};

class HelperProgram {
 public:
  // Holds the file open, so that a rebuild or an upgrade does not change it under a running agent.
  static Result<HelperProgram> find(const char* name);

  // In the given cgroup2 directory, or else in the agent's own. It can wait for the kernel's cgroup lock.
  [[nodiscard]] Result<HelperProcess> start(int cgroup_fd = -1) const;
  // Likewise, but only for bridle-helper, and without the cost of copying the agent.
  [[nodiscard]] Result<HelperProcess> start_in_job(int cgroup_fd, bool own_pids) const;

 private:
  // A descriptor from the agent's start, whose number is low however many jobs there are.
  struct Doorway {
    std::mutex mutex;
    Fd descriptor;
  };

  [[nodiscard]] pid_t start_through_doorway(int socket) const;

  std::unique_ptr<Doorway> doorway_ = std::make_unique<Doorway>();
  Fd file_;
  const char* name_ = nullptr;
};

ActAs act_as(const Credentials& credentials, const Namespaces& namespaces);

// Collects a child of ours that has exited. It does nothing to any other process.
void reap(int pidfd);
// Waits until the process has gone, for at most a few seconds.
void kill_and_reap(int pidfd);

}  // namespace bridle::agent
