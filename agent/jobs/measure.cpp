#include "agent/jobs/measure.h"

#include <algorithm>

#include "agent/jobs/deadlines.h"
#include "agent/jobs/suspension.h"
#include "enforce/cgroup/readings.h"

namespace bridle {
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

Status start_sampling(const Node& node, const cgroup::Group& group, const cgroup::Group* parent, int leader) {
  const bool has_memory = group.has(cgroup::Controller::kMemory);
  TRY(node.sampler->watch(
      {.group = group.id(),
       .parent = parent != nullptr ? std::optional(parent->id()) : std::nullopt,
       .directory = node.layout.directory(group.position()),
       .memory_directory =
           has_memory ? std::optional(group.directory(cgroup::Controller::kMemory)) : std::nullopt}));
  return leader >= 0 ? node.sampler->mark_leader(group.id(), leader) : Status();
}

void keep_sampling(Node& node) {
  const auto interval = node.sampler->poll_interval();
  if (!interval || node.chores.poll_sampler || node.jobs.size() == 0) {
    return;
  }
  node.chores.poll_sampler = node.loop.after(*interval, [&node] {
    node.errands.run(
        [&node] {
          node.sampler->poll();
          return Status();
        },
        [&node](const Status& /*polled*/) {
          node.chores.poll_sampler = {};
          keep_sampling(node);
        });
  });
}

void read_clock(const Job& job, Usage& usage) {
  const Instant now = instant_now();
  usage.wall = wall_time(job, now);
  usage.suspended = suspended_time(job, now);
}

void combine_usage(const cgroup::Group& group, const std::optional<SampledUsage>& sampled, Usage& usage) {
  cgroup::read_usage(group, usage);
  usage.sampled = sampled.value_or(SampledUsage());
  raise_to(usage.sampled.peak_memory, usage.memory);
  raise_to(usage.sampled.peak_swap, usage.swap);
}

void measure(Node& node, std::vector<JobRecord> records, bool with_processes,
             std::function<void(std::vector<JobRecord>)> done) {
  std::vector<Subject> subjects;
  for (size_t index = 0; index < records.size(); ++index) {
    const JobPtr job = node.jobs.find(records[index].id);
    if (job && job->group && (job->is_active() || job->phase() == Phase::kFinishing)) {
      read_clock(*job, records[index].usage);
      subjects.push_back({.index = index,
                          .group = job->group,
                          .sampled = !job->life.sampling_has_gap,
                          .earlier_runs = job->life.earlier_runs});
    }
  }
  if (subjects.empty()) {
    done(std::move(records));
    return;
  }
  node.errands.run(
      [&node, subjects = std::move(subjects), records = std::move(records), with_processes]() mutable {
        measure_subjects(*node.sampler, subjects, with_processes, records);
        return std::move(records);
      },
      std::move(done));
}

}  // namespace bridle
