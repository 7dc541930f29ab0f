#include "agent/metrics.h"

#include "common/util/text.h"

namespace bridle::agent {
namespace {

Metrics node_metrics(const Api& api) {
  Metrics metrics;
  metrics.add("bridle_agent_info", "The agent's version, sampler and cgroup layout.",
              {{"version", BRIDLE_VERSION},
               {"sampler", std::string(api.accounting.sampler->name())},
               {"cgroups", api.core.layout.is_hybrid() ? "hybrid" : "v2"}},
              1);
  const Resources& capacity = api.scheduler.capacity;
  metrics.add("bridle_node_drained", "1 during a drain.", {}, api.core.drain ? 1 : 0);
  metrics.add("bridle_node_healthy", "0 while a fault of the node keeps jobs from starting.", {},
              api.launcher.health.is_well() ? 1 : 0);
  for (const auto word : words_of(HealthCheck{})) {
    metrics.add("bridle_node_fault", "1 for each check that fails.", {{"check", std::string(word)}},
                api.launcher.health.has(*from_word<HealthCheck>(word)) ? 1 : 0);
  }
  metrics.add("bridle_node_slots", "The slots that the node offers.", {}, as_real(capacity.slots));
  metrics.add("bridle_node_memory_bytes", "The memory that the node offers.", {}, as_real(capacity.memory));
  metrics.add("bridle_store_writable", "0 while changes are waiting to be stored.", {},
              api.core.upkeep.retry ? 0 : 1);
  metrics.add("bridle_refusals_total", "Requests and connections that were refused.", {}, api.refusals);
  for (const auto word : words_of(EndReason{})) {
    const auto ended = api.core.counts.ended.find(*from_word<EndReason>(word));
    metrics.add("bridle_jobs_ended_total", "Jobs that have ended, by reason.",
                {{"reason", std::string(word)}}, ended == api.core.counts.ended.end() ? 0 : ended->second);
  }
  metrics.add("bridle_failed_saves_total", "Checkpoints that could not be made.", {},
              api.core.counts.failed_saves);
  for (const auto& [kind, count] : api.core.counts.events) {
    metrics.add("bridle_events_total", "Changes and verdicts.",
                {{"action", kind.first}, {"rule", kind.second}}, count);
  }
  return metrics;
}

void add_jobs(Metrics& metrics, const std::vector<JobRecord>& jobs) {
  for (const auto state : {JobState::kQueued, JobState::kRunning, JobState::kSuspended}) {
    metrics.add("bridle_jobs", "Live jobs, by state.", {{"state", std::string(word_for(state))}},
                std::count_if(jobs.begin(), jobs.end(), [&](const auto& job) { return job.state == state; }));
  }
  // A cluster's job may have an old part that is still being cleared away.
  std::map<JobId, const JobRecord*> latest;
  for (const auto& job : jobs) {
    latest[job.public_id()] = &job;
  }
  for (const auto& [id, record] : latest) {
    const JobRecord& job = *record;
    // Not "job", which Prometheus itself sets.
    const Metrics::Labels labels = {{"job_id", id.text}, {"user", printable(job.user)}};
    metrics.add("bridle_job_slots", "A job's slots.", labels, job.limits.slots);
    metrics.add("bridle_job_cpu_seconds_total", "A job's CPU time.", labels, job.usage.cpu);
    metrics.add("bridle_job_wall_seconds_total", "The time that a job has run.", labels, job.usage.wall);
    metrics.add("bridle_job_memory_bytes", "A job's memory, without page cache.", labels, job.usage.memory);
    metrics.add("bridle_job_peak_memory_bytes", "The most memory that a job has held.", labels,
                job.usage.sampled.peak_memory);
    metrics.add("bridle_job_memory_limit_bytes", "A job's memory limit.", labels, job.limits.memory);
  }
}

}  // namespace

void collect_metrics(Api& api, const std::function<void(Metrics)>& done) {
  api.launcher.health.refresh();
  std::vector<JobRecord> records;
  for (const auto& job : api.core.jobs.all()) {
    const JobRecord& record = job->record;
    records.push_back(
        {{.id = record.id, .user = record.user, .limits = record.limits, .part_of = record.part_of},
         {.state = record.state}});
  }
  measure(api.accounting, std::move(records), false, [&api, done](const std::vector<JobRecord>& jobs) {
    Metrics metrics = node_metrics(api);
    add_jobs(metrics, jobs);
    done(std::move(metrics));
  });
}

}  // namespace bridle::agent
