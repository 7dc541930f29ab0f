#pragma once

#include <memory>

#include "agent/lifecycle/lifecycle.h"

namespace bridle::agent {

// Applies one of the rules that protect the host: it measures, asks the policy, and has the verdicts carried
// out.
class Guard {
 public:
  virtual ~Guard() = default;

  // Takes up the node's settings. With its rule off, or the agent stopping, it lifts what it has imposed.
  virtual void configure() = 0;
  // For `doctor`. Each failure reads "cause; remedy".
  [[nodiscard]] virtual std::vector<std::pair<std::string, Status>> health() const { return {}; }
};

std::unique_ptr<Guard> make_cpu_guard(Lifecycle& lifecycle);
std::unique_ptr<Guard> make_pressure_guard(Lifecycle& lifecycle);
std::unique_ptr<Guard> make_idle_guard(Lifecycle& lifecycle);
std::unique_ptr<Guard> make_owner_guard(Lifecycle& lifecycle);

// Those that have processes. A nested job answers with the job around it.
inline std::vector<JobPtr> top_level_jobs(const Core& core) {
  std::vector<JobPtr> jobs = core.jobs.unqueued();
  std::erase_if(jobs,
                [](const JobPtr& job) { return job->record.parent || !job->group || !job->is_active(); });
  return jobs;
}

// Those that a rule has restrained may have no processes, since it may have vacated them.
inline std::vector<JobPtr> jobs_suspended_for(const Core& core, SuspendReason suspend_reason) {
  std::vector<JobPtr> jobs = core.jobs.all();
  std::erase_if(jobs,
                [suspend_reason](const JobPtr& job) { return !is_suspended_for(*job, suspend_reason); });
  return jobs;
}

inline Verdict lifted_with_its_rule(const Core& core, const Job& job, Action action,
                                    SuspendReason suspend_reason) {
  return {.job = job.record.id,
          .action = action,
          .rule = spelt_like<Rule>(suspend_reason),
          .message = core.stopping ? "the agent is stopping" : "the rule is no longer in force",
          .suspend_reason = suspend_reason};
}

}  // namespace bridle::agent
