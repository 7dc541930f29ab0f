#include "agent/accounting/measure.h"

#include <algorithm>

#include "enforce/cgroup/readings.h"

namespace bridle::agent {
namespace {

struct Subject {
  size_t index = 0;
  std::shared_ptr<const cgroup::Group> group;
  bool sampled = false;
  std::optional<Usage> earlier_runs;
};

void raise_to(std::optional<Bytes>& peak, std::optional<Bytes> present) {
  if (peak && present) {
    peak = std::max(*peak, *present);
  }
}

void measure_subjects(Sampler& sampler, const std::vector<Subject>& subjects, bool with_processes,
                      std::vector<JobRecord>& records) {
  std::vector<GroupId> groups;
  groups.reserve(subjects.size());
  for (const auto& subject : subjects) {
    groups.push_back(subject.group->id());
  }
  auto measurements = sampler.measure(groups).value_or(std::map<GroupId, Measurement>());
  for (const auto& subject : subjects) {
    JobRecord& record = records[subject.index];
    const auto found = measurements.find(subject.group->id());
    const bool known = found != measurements.end();
    combine_usage(*subject.group,
                  known && subject.sampled ? std::optional(found->second.usage) : std::nullopt, record.usage);
    record.usage = with_earlier_runs(record.usage, subject.earlier_runs);
    if (known && with_processes) {
      record.live_processes = std::move(found->second.live_processes);
    }
  }
}

}  // namespace

void keep_sampling(Accounting& accounting) {
  const auto interval = accounting.sampler->poll_interval();
  if (!interval || accounting.poll_timer || accounting.core.jobs.size() == 0) {
    return;
  }
  accounting.poll_timer = accounting.core.loop.after(*interval, [&accounting] {
    accounting.core.queries.run(
        [&accounting] {
          accounting.sampler->poll();
          return Status();
        },
        [&accounting](const Status& /*polled*/) {
          accounting.poll_timer = {};
          keep_sampling(accounting);
        });
  });
}

void read_clock(const Job& job, Usage& usage) {
  const Instant now = instant_now();
  usage.wall = wall_time(job, now);
  usage.suspended = suspended_time(job, now);
  usage.suspended_by_owner = time_suspended_by_owner(job, now);
  usage.gpu = job.runtime.attempt.gpu;
  usage.cpu_wait = job.runtime.attempt.cpu_wait;
}

void combine_usage(const cgroup::Group& group, const std::optional<SampledUsage>& sampled, Usage& usage) {
  cgroup::read_usage(group, usage);
  usage.sampled = sampled.value_or(SampledUsage());
  raise_to(usage.sampled.peak_memory, usage.memory);
  raise_to(usage.sampled.peak_swap, usage.swap);
}

void measure(Accounting& accounting, std::vector<JobRecord> records, bool with_processes,
             std::function<void(std::vector<JobRecord>)> done) {
  std::vector<Subject> subjects;
  for (size_t index = 0; index < records.size(); ++index) {
    const JobPtr job = accounting.core.jobs.find(records[index].id);
    if (job && job->group && (job->is_active() || job->phase() == Phase::kFinishing)) {
      read_clock(*job, records[index].usage);
      subjects.push_back({.index = index,
                          .group = job->group,
                          .sampled = !job->runtime.sampling_has_gap,
                          .earlier_runs = job->runtime.earlier_runs});
    }
  }
  if (subjects.empty()) {
    done(std::move(records));
    return;
  }
  accounting.core.queries.run(
      [&accounting, subjects = std::move(subjects), records = std::move(records), with_processes]() mutable {
        measure_subjects(*accounting.sampler, subjects, with_processes, records);
        return std::move(records);
      },
      std::move(done));
}

}  // namespace bridle::agent
