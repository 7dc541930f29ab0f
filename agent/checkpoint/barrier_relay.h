// Passes word between the operation of a virtual node and the controller; see checkpoint/images/barrier.h.
// The operation outlives the agent, so they use files in its work directory.
#pragma once

#include "agent/core/core.h"

namespace bridle::agent {

class BarrierRelay {
 public:
  // The job has an `attempt.joint` for as long as this lives.
  BarrierRelay(Core& core, JobPtr job, std::string work_directory)
      : core_(core), job_(std::move(job)), work_directory_(std::move(work_directory)) {
    look();
  }

 private:
  void look();

  Core& core_;
  JobPtr job_;
  std::string work_directory_;
  std::string told_;
  Watch timer_;
};

}  // namespace bridle::agent
