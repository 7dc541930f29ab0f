#include "agent/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <sys/stat.h>

#include <cstdlib>

#include "common/util/files.h"
#include "common/util/text.h"

namespace bridle::agent {
namespace {

using Families = std::vector<prometheus::MetricFamily>;
using Labels = std::vector<prometheus::ClientMetric::Label>;

// A name that ends in _total is a counter.
void add(Families& families, const std::string& name, const char* help, Labels labels,
         std::optional<double> value) {
  if (!value) {
    return;
  }
  auto family =
      std::find_if(families.begin(), families.end(), [&](const auto& known) { return known.name == name; });
  if (family == families.end()) {
    const auto type =
        name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
    family = families.insert(family, {.name = name, .help = help, .type = type});
  }
  family->metric.push_back({.label = std::move(labels), .counter = {*value}, .gauge = {*value}});
}

std::optional<double> amount(std::optional<Duration> value) {
  return value ? std::optional(to_seconds(*value)) : std::nullopt;
}
std::optional<double> amount(std::optional<Bytes> value) {
  return value ? std::optional<double>(value->count) : std::nullopt;
}
std::optional<double> amount(std::optional<Cpus> value) {
  return value ? std::optional(static_cast<double>(value->milli) / 1000) : std::nullopt;
}

Families node_metrics(const Api& api) {
  Families families;
  add(families, "bridle_agent_info", "The agent's version, sampler and cgroup layout.",
      {{"version", BRIDLE_VERSION},
       {"sampler", std::string(api.accounting.sampler->name())},
       {"cgroups", api.core.layout.is_hybrid() ? "hybrid" : "v2"}},
      1);
  const Resources& capacity = api.scheduler.capacity;
  add(families, "bridle_node_drained", "1 during a drain.", {}, api.core.drain ? 1 : 0);
  add(families, "bridle_node_healthy", "0 while a fault of the node keeps jobs from starting.", {},
      api.launcher.health.is_well() ? 1 : 0);
  for (const auto word : words_of(HealthCheck{})) {
    add(families, "bridle_node_fault", "1 for each check that fails.", {{"check", std::string(word)}},
        api.launcher.health.has(*from_word<HealthCheck>(word)) ? 1 : 0);
  }
  add(families, "bridle_node_slots", "The slots that the node offers.", {}, amount(capacity.slots));
  add(families, "bridle_node_memory_bytes", "The memory that the node offers.", {}, amount(capacity.memory));
  add(families, "bridle_store_writable", "0 while changes are waiting to be stored.", {},
      api.core.upkeep.retry ? 0 : 1);
  add(families, "bridle_refusals_total", "Requests and connections that were refused.", {}, api.refusals);
  for (const auto word : words_of(EndReason{})) {
    const auto ended = api.core.counts.ended.find(*from_word<EndReason>(word));
    add(families, "bridle_jobs_ended_total", "Jobs that have ended, by reason.",
        {{"reason", std::string(word)}}, ended == api.core.counts.ended.end() ? 0 : ended->second);
  }
  for (const auto& [kind, count] : api.core.counts.events) {
    add(families, "bridle_events_total", "Changes and verdicts.",
        {{"action", kind.first}, {"rule", kind.second}}, count);
  }
  return families;
}

void add_jobs(Families& families, const std::vector<JobRecord>& jobs) {
  for (const auto state : {JobState::kQueued, JobState::kRunning, JobState::kSuspended}) {
    add(families, "bridle_jobs", "Live jobs, by state.", {{"state", std::string(word_for(state))}},
        std::count_if(jobs.begin(), jobs.end(), [&](const auto& job) { return job.state == state; }));
  }
  for (const auto& job : jobs) {
    // Not "job", which Prometheus itself sets.
    const Labels labels = {{"job_id", job.id.text}, {"user", printable(job.user)}};
    add(families, "bridle_job_slots", "A job's slots.", labels, amount(job.limits.slots));
    add(families, "bridle_job_cpu_seconds_total", "A job's CPU time.", labels, amount(job.usage.cpu));
    add(families, "bridle_job_wall_seconds_total", "The time that a job has run.", labels,
        amount(job.usage.wall));
    add(families, "bridle_job_memory_bytes", "A job's memory, without page cache.", labels,
        amount(job.usage.memory));
    add(families, "bridle_job_peak_memory_bytes", "The most memory that a job has held.", labels,
        amount(job.usage.sampled.peak_memory));
    add(families, "bridle_job_memory_limit_bytes", "A job's memory limit.", labels,
        amount(job.limits.memory));
  }
}

// By rename, so that a reader never sees half of it.
Status replace_file(const std::string& path, const std::string& text) {
  std::string scratch = path + ".XXXXXX";
  const Fd file(mkostemp(scratch.data(), O_CLOEXEC));
  if (file && fchmod(file.get(), 0644) == 0 && write_all(file.get(), text) &&
      rename(scratch.c_str(), path.c_str()) == 0) {
    return {};
  }
  const Failure failure = fail_errno("cannot write the metrics file {}", path);
  if (file) {
    unlink(scratch.c_str());
  }
  return failure;
}

}  // namespace

void write_metrics(Api& api, const std::string& file, std::function<void(const Status&)> done) {
  api.launcher.health.refresh();
  std::vector<JobRecord> records;
  for (const auto& job : api.core.jobs.all()) {
    const JobRecord& record = job->record;
    records.push_back(
        {{.id = record.id, .user = record.user, .limits = record.limits}, {.state = record.state}});
  }
  measure(api.accounting, std::move(records), false,
          [&api, file, done = std::move(done)](std::vector<JobRecord> jobs) {
            api.core.queries.run(
                [file, families = node_metrics(api), jobs = std::move(jobs)]() mutable {
                  add_jobs(families, jobs);
                  return replace_file(file, prometheus::TextSerializer().Serialize(families));
                },
                done);
          });
}

}  // namespace bridle::agent
