#pragma once

#include "checkpoint/formats.h"
#include "common/base/handles.h"

// One run of bridle-checkpoint. It goes on if the agent dies, and leaves its outcome on its desk, where the
// next agent finds it.
namespace bridle::checkpoint {

class Errand {
 public:
  // Clears the desk, and enters the namespaces of the job's caller.
  static Result<Errand> begin(const Order& order, int agent_socket);

  void show_progress(std::string_view stage, Bytes done, Bytes total) const;
  // An empty directory on the desk.
  [[nodiscard]] Result<std::string> fresh_images() const;
  // Has the agent hold a descriptor open for as long as the job runs.
  void hand_over(int descriptor) const;

  Order order;
  Result<std::string> key;
  Fd restore_lock;  // for CriuCall::turn

 private:
  Fd progress_;
  int agent_socket_ = -1;
};

// A later report replaces an earlier one.
Status report(const Order& order, const Outcome& outcome);

// Each fills in the outcome as far as it gets.
Status save(const Errand& errand, Outcome& outcome);
Status restore(const Errand& errand, Outcome& outcome);
// Dumps and restores a job that does nothing.
Status rehearse(Errand& errand, Outcome& outcome);

// Ends every process in the order's cgroup, and waits until they have gone.
void kill_job(const Order& order);

// Carries out the order, and reports.
void perform(const Order& order, int agent_socket);

}  // namespace bridle::checkpoint
