// bridle-checkpoint: saves, restores and removes images for bridled.
//
// It starts as bridle-helper does: as root, with a socket as descriptor 3, on which comes a file with its
// order. It stays root, as CRIU must be, but takes on the job's owner for every file that is not the agent's
// own.

#include <sys/prctl.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "checkpoint/images/image_store.h"
#include "checkpoint/network/network_lock.h"
#include "checkpoint/tasks.h"
#include "common/proto/framing.h"
#include "common/util/files.h"

namespace bridle::checkpoint {
namespace {

// Another node of the job may have died, and so cannot remove its own.
Status remove_images(const Operation& operation) {
  const Order& order = operation.order;
  release_network_lock(order, order.generation);
  for (size_t node = 0; node < (order.virtual_node ? order.virtual_node->addresses.size() : 1); ++node) {
    TRY(ImageStore(operation, node).remove(order.generation));
  }
  return {};
}

Status prune_images(const Operation& operation) {
  const ImageStore image_store(operation);
  image_store.prune(TRY(image_store.read_manifest(operation.order.generation)));
  return {};
}

Status dispatch(Operation& operation, Outcome& outcome) {
  switch (operation.order.task) {
    case Task::kSave:
      return save(operation, outcome);
    case Task::kRestore:
      return restore(operation, outcome);
    case Task::kRemove:
      return remove_images(operation);
    case Task::kPrune:
      return prune_images(operation);
    case Task::kRehearse:
      return rehearse(operation, outcome);
  }
  return {};
}

void perform(const Order& order, int agent_socket) {
  Outcome outcome;
  const Status done = Operation::begin(order, agent_socket).and_then([&](Operation operation) {
    return dispatch(operation, outcome);
  });
  if (!done) {
    outcome.error = done.error().message;
    const int code = done.error().code;
    outcome.is_nodes_fault =
        code == ENOSPC || code == EIO || code == EROFS || code == ESTALE || code == EINTR;
    outcome.may_pass = code == EAGAIN || code == EPROTO || code == EINTR;
  }
  // On a full disk, a failure can be told only once the work is out of the way.
  const bool told = done && report(order, outcome);
  std::error_code ignored;
  std::filesystem::remove_all(order.work_directory + "/images", ignored);
  if (!told && !report(order, outcome)) {
    std::ignore = send_frame(agent_socket, encode(outcome));
  }
}

constexpr int kAgentSocket = 3;

Result<Order> receive_order() {
  const Frame frame = TRY(receive_frame(kAgentSocket, 0));
  return decode<Order>(TRY(read_all(frame.descriptor.get())));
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
