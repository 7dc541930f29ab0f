#pragma once

#include <map>
#include <set>

#include "agent/lifecycle/recovery.h"

namespace bridle::agent {

class Link;

// This node's parts of the cluster's jobs. Each is a job of the node's own, whose token is made of the part's
// id, so that it can never be started twice. It is remembered until the controller has acknowledged its end.
class Parts {
 public:
  explicit Parts(Link& link) : link_(link) {}

  Status recover();
  void take(Assignment assignment);
  void forget(const PartId& id);

  [[nodiscard]] std::set<PartId> ids() const;
  // Its start failed, and the fault may be the job's.
  void suspect(const PartId& id);
  [[nodiscard]] JobPtr live_part(const PartId& id) const;
  [[nodiscard]] JobPtr live_part_of(const JobId& cluster_job) const;
  // Nothing for a part that is not a job yet. One that is over always has its events.
  std::optional<PartReport> report(const PartId& id, bool with_events);
  // Those that a brief heartbeat has to have.
  [[nodiscard]] std::set<PartId> with_news() const;
  void measure_those_due();

  // The parts that were vacated for a move and are still here. They count as over, and are soon forgotten.
  [[nodiscard]] std::vector<PartId> frozen() const;
  void let_go(const PartId& id);

 private:
  struct Known {
    DesiredState desired;  // the latest
    std::optional<JobId> job;
    std::optional<JobRecord> refusal;
    std::optional<Usage> usage;
    Instant measured;
    Instant next_look;
    // The generation and the cores in its last report, if it ran steadily then and has not been measured
    // since.
    std::optional<std::pair<int64_t, CoreList>> told;
    bool is_suspect = false;
  };

  [[nodiscard]] JobPtr frozen_part_of(const JobId& cluster_job) const;
  // Makes it the assignment's part.
  Status thaw(const JobPtr& job, const Assignment& assignment);
  // `token` is that of the node's own job.
  Status remember(const Assignment& assignment, const std::string& token);
  Status start(Assignment assignment);
  void after_accepting(const PartId& id, const Result<JobId>& job);
  void decline(const PartId& id, EndReason reason, const std::string& cause);
  // So that the controller tries it elsewhere, or later.
  void give_back(const PartId& id, const Fault& fault);
  void pass_on_desired_state(const Known& part);

  Link& link_;
  std::map<PartId, Known> known_;
  bool measuring_ = false;
};

}  // namespace bridle::agent
