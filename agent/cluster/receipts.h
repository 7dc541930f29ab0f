// The node's own notes of the cluster's jobs, from which a controller whose store is behind takes them back.
#pragma once

#include <deque>

#include "agent/core/core.h"

namespace bridle::agent {

// While the disk is full they wait in memory, in order, and count as written.
class Receipts {
 public:
  explicit Receipts(Core& core) : core_(core) {}

  void keep(Receipt receipt);
  // For a part, with its last desired state, or else for a job that was submitted through this node. With no
  // id, the controller has purged the job.
  void close(const PartId& id, const std::optional<DesiredState>& desired, const JobRecord& outcome);
  void note(const CancelledTasks& tasks);
  // The next few of the submissions that have yet to be closed.
  std::vector<std::string> some_open();
  // Otherwise that goes through them only now and then, since word of an end is seldom lost.
  void review_soon() { next_review_ = {}; }
  // Fails if some still wait.
  Status flush();

  [[nodiscard]] int64_t last_number() const;
  // As many as one message should hold.
  [[nodiscard]] Result<Replay> after(int64_t number) const;

 private:
  [[nodiscard]] int64_t last_written() const;
  [[nodiscard]] Result<std::optional<Receipt>> find(const std::string& name) const;

  Core& core_;
  std::deque<Receipt> unwritten_;
  mutable std::optional<int64_t> last_written_;  // every heartbeat has it
  Instant next_review_;
  int64_t last_open_ = 0;
};

}  // namespace bridle::agent
