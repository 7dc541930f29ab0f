#pragma once

#include <memory>

#include "agent/jobs/suspension.h"
#include "agent/node.h"
#include "enforce/policy/verdict.h"

namespace bridle {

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

std::shared_ptr<Guard> make_cpu_guard(Node& node);
std::shared_ptr<Guard> make_pressure_guard(Node& node);
std::shared_ptr<Guard> make_idle_guard(Node& node);

// Those that have processes. A nested job answers with the job around it.
inline std::vector<JobPtr> top_level_jobs(const Node& node) {
  std::vector<JobPtr> jobs = node.jobs.all();
  std::erase_if(jobs,
                [](const JobPtr& job) { return job->record.parent || !job->group || !job->is_active(); });
  return jobs;
}

// Those that a rule has restrained may have no processes, since it may have vacated them.
inline std::vector<JobPtr> jobs_held_by(const Node& node, Hold hold) {
  std::vector<JobPtr> jobs = node.jobs.all();
  std::erase_if(jobs, [hold](const JobPtr& job) { return !has_hold(*job, hold); });
  return jobs;
}

inline Verdict lifted_with_its_rule(const Node& node, const Job& job, Action action, Hold hold) {
  return {.job = job.record.id,
          .action = action,
          .rule = std::string(word_for(hold)),
          .message = node.stopping ? "the agent is stopping" : "the rule is no longer in force",
          .hold = hold};
}

}  // namespace bridle
