// bridle-helper: does for bridled what must happen in another process, or as a user.
//
// It starts as root, with no environment and with /dev/null as its standard streams, and waits for its plan.
// If the agent dies first, it exits. It becomes the user for good before it opens any path that the user
// named.

#include <linux/sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "agent/helper/steps.h"
#include "common/proto/framing.h"
#include "common/util/files.h"

namespace bridle {
namespace {

// Only the copy returns.
void go_on_in_cgroup(const Frame& order) {
  int pidfd = -1;
  clone_args arguments{.flags = CLONE_PARENT | CLONE_PIDFD | CLONE_INTO_CGROUP |
                                (order.bytes == kEnterWithOwnPids ? CLONE_NEWPID : 0),
                       .pidfd = reinterpret_cast<uintptr_t>(&pidfd),
                       .cgroup = static_cast<uint64_t>(order.descriptor.get())};
  const long pid = syscall(SYS_clone3, &arguments, sizeof(arguments));
  if (pid != 0) {
    const std::string error = pid < 0 ? fail_errno("cannot start a process").value().message : "";
    _exit(send_frame(kHelperSocket, error, pid < 0 ? -1 : pidfd) ? 0 : kExitRefused);
  }
}

Result<Plan> receive_plan() {
  Frame frame = TRY(receive_frame(kHelperSocket, kEnterWithOwnPids.size()));
  if (!frame.bytes.empty()) {
    go_on_in_cgroup(frame);
    frame = TRY(receive_frame(kHelperSocket, 0));
  }
  return decode<Plan>(TRY(read_all(frame.descriptor.get())));
}

Refusal refusal_for(const Error& error) { return {.message = error.message}; }

std::optional<Refusal> perform(const LaunchPlan& plan) { return become_job(plan); }

std::optional<Refusal> perform(const DeliveryPlan& plan) {
  const auto delivered = deliver(plan);
  return delivered ? std::nullopt : std::optional(refusal_for(delivered.error()));
}

[[noreturn]] std::optional<Refusal> perform(const KeepPlan& /*plan*/) {
  prctl(PR_SET_NAME, "bridle-keeper");
  close(kHelperSocket);
  while (true) {
    pause();
  }
}

int run() {
  if (fcntl(kHelperSocket, F_SETFD, FD_CLOEXEC) != 0) {
    fmt::print(stderr, "bridle-helper is started by bridled, and is of no use by itself\n");
    return kExitRefused;
  }
  prctl(PR_SET_NAME, "bridle-helper");
  const auto plan = receive_plan();
  const auto refusal = plan ? std::visit([](const auto& chosen) { return perform(chosen); }, *plan)
                            : refusal_for(plan.error());
  if (!refusal) {
    return 0;
  }
  // If the agent has gone, the exit status tells its successor.
  std::ignore = send_frame(kHelperSocket, encode(Reply(*refusal)));
  return refusal->exit_status;
}

}  // namespace
}  // namespace bridle

// No exit handlers: as the user, a sanitizer's could not inspect this process.
int main() { _exit(bridle::run()); }
