// bridle-checkpoint: saves, restores and removes images for bridled.
//
// It starts as bridle-helper does: as root, with a socket as descriptor 3, on which comes a file with its
// order. It stays root, as CRIU must be, but takes on the job's owner for every file that is not the agent's
// own.

#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>

#include "checkpoint/errand.h"
#include "common/base/files.h"
#include "common/proto/framing.h"

namespace bridle::checkpoint {
namespace {

constexpr int kAgentSocket = 3;

Result<Order> receive_order() {
  const Frame frame = TRY(receive_frame(kAgentSocket, 0));
  return decode_order(TRY(read_all(frame.descriptor.get())));
}

int run() {
  if (fcntl(kAgentSocket, F_SETFD, FD_CLOEXEC) != 0) {
    fmt::print(stderr, "bridle-checkpoint is started by bridled, and is of no use by itself\n");
    return 1;
  }
  prctl(PR_SET_NAME, "bridle-ckpt");
  setsid();
  umask(077);
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  const auto order = receive_order();
  if (order) {
    perform(*order, kAgentSocket);
  }
  return order ? 0 : 1;
}

}  // namespace
}  // namespace bridle::checkpoint

// No exit handlers: in a job's namespaces, a sanitizer's could not inspect this process.
int main() { _exit(bridle::checkpoint::run()); }
