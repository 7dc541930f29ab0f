#pragma once

#include "agent/core/nvml.h"
#include "agent/launch/health.h"

namespace bridle::agent {

// For `gpus = "auto"`: puts the GPUs that NVML has into the node's settings.
class GpuFinder {
 public:
  GpuFinder(Core& core, Health& health) : core_(core), health_(health) {}

  // At the start, and after each change of the settings.
  void configure();
  // Why there are none, for `doctor`.
  [[nodiscard]] const Status& outcome() const { return outcome_; }

 private:
  void look();
  void take(const Result<std::vector<Gpu>>& gpus);
  void fill_in_settings();

  Core& core_;
  Health& health_;
  std::vector<Gpu> found_;
  Status outcome_;
  bool is_looking_ = false;
  Watch retry_;
};

}  // namespace bridle::agent
