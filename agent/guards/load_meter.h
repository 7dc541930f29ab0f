#pragma once

#include "bpf/host_activity.h"
#include "enforce/policy/cpu_offender.h"

namespace bridle::agent {

// Averages the host's load and utilisation over the settings' windows.
class LoadMeter {
 public:
  explicit LoadMeter(const CpuOffenderSettings& settings) : settings_(settings) {}

  [[nodiscard]] Duration sampling_interval() const;
  Status sample();
  [[nodiscard]] Duration period_so_far() const {
    return latest_ ? latest_->at - period_start_.at : Duration(0);
  }
  HostLoad close_period();

 private:
  CpuOffenderSettings settings_;
  struct Reading {
    Instant at;
    HostActivity activity;
  };
  std::optional<Reading> latest_;
  Reading period_start_;
  std::optional<double> load_;
  std::optional<double> utilization_;
  double load_sum_ = 0;
  int64_t samples_ = 0;
};

}  // namespace bridle::agent
