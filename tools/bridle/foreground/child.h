#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "common/proto/messages.h"
#include "common/util/job_files.h"

namespace bridle::cli {

// What the job inherits from our caller, and we have had to change.
struct SignalState {
  sigset_t mask{};
  struct sigaction on_child {};
};

// All that the child needs in order to become the job, apart from what the agent adds.
struct Launch {
  JobFiles files;
  std::string program;
  std::vector<std::string> command;
  std::vector<std::string> environment;
  std::optional<std::string> directory;
};

// The job's first process. It is forked with every signal blocked and runs nothing until it is released.
// It is reaped only on destruction, since the agent may need to read its zombie.
class Child {
 public:
  static Result<Child> fork_for(const Launch& launch, const SignalState& signals);
  Child(Child&& other) noexcept = default;
  Child& operator=(Child&&) = delete;
  // Kills a child that was never released.
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] int pidfd() const { return pidfd_.get(); }
  [[nodiscard]] bool released() const { return released_; }

  void release(const Accepted& accepted);
  // Becomes readable once a released child has exec'd, failed to, or died.
  [[nodiscard]] int channel() const { return channel_.get(); }
  // Why it could not exec. Such a child stays until `dismiss`.
  std::optional<std::string> exec_failure();
  void dismiss() { channel_.reset(); }

  // The signal that has stopped it since the last call.
  [[nodiscard]] std::optional<int> new_stop() const;
  // Both are absent while it lives. The status is a shell's: 128+N for signal N.
  [[nodiscard]] std::optional<int> exit_status() const;
  [[nodiscard]] std::optional<int> fatal_signal() const;

 private:
  Child(pid_t pid, Fd channel) : pid_(pid), channel_(std::move(channel)) {}
  [[nodiscard]] std::optional<siginfo_t> change(int kinds) const;

  pid_t pid_;
  Fd channel_;
  Fd pidfd_;
  bool released_ = false;
};

}  // namespace bridle::cli
