#pragma once

#include "agent/scheduling/scheduler.h"

namespace bridle::agent {

// Adds up what the node's own jobs hold, for the controller to charge to their owners' fair share.
class LocalBilling {
 public:
  explicit LocalBilling(Scheduler& scheduler) : scheduler_(scheduler), core_(scheduler.core) {}

  Status recover();
  void on_job_changed(const Job& job);
  // For each heartbeat.
  std::optional<Bill> outstanding_bill();
  void settle(Time closed_at);

 private:
  [[nodiscard]] bool is_billed(const Job& job) const;
  Usage& billed_so_far(const Job& job);
  void add(const Job& job, const Usage& used);
  void measure_running_jobs();
  void store(const JobId& settled);

  Scheduler& scheduler_;
  Core& core_;
  LocalAccounts accounts_;
  bool is_unsaved_ = false;
  bool is_measuring_ = false;
};

}  // namespace bridle::agent
