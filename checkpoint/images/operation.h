#pragma once

#include "checkpoint/formats/formats.h"
#include "common/util/handles.h"

// One run of bridle-checkpoint. It goes on if the agent dies, and leaves its outcome on its work directory,
// where the next agent finds it.
namespace bridle::checkpoint {

class Operation {
 public:
  // Clears the work directory, and enters the namespaces of the job's caller, or those of its virtual node.
  static Result<Operation> begin(const Order& order, int agent_socket);

  void show_progress(TransferStage stage, Bytes done, Bytes total) const;
  // An empty directory on the work directory.
  [[nodiscard]] Result<std::string> fresh_images() const;
  // Has the agent hold a descriptor open for as long as the job runs.
  void hand_over(int descriptor) const;

  Order order;
  Result<std::string> key;
  Fd restore_lock;  // for CriuCall::turn
  Fd init;          // a pidfd, for the save of a virtual node

 private:
  Status enter_virtual_node();

  Fd progress_;
  int agent_socket_ = -1;
};

// A later report replaces an earlier one.
Status report(const Order& order, const Outcome& outcome);

// Ends every process in the order's cgroup, and waits until they have gone.
void kill_job(const Order& order);

}  // namespace bridle::checkpoint
