#include "agent/accounting/history.h"

#include "agent/core/event_log.h"
#include "enforce/cgroup/readings.h"

namespace bridle::agent {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostPoints = 96;
constexpr size_t kPointsBetweenSaves = 8;

// Points are never closer than this in a history that is thinned, so that leaves half as many.
Duration spacing_for(Duration age) { return age / (kMostPoints / 2); }

// A job that sleeps is looked at less often. Looks fall on whole seconds, so that jobs share them.
Instant next_look(const Job& job, bool asleep) {
  const Duration age = time_now() - job.record.started_at.value_or(time_now());
  const Duration delay = std::max<Duration>(spacing_for(age), asleep ? std::min<Duration>(age, 1min) : 0s);
  return std::chrono::ceil<std::chrono::seconds>(instant_now() + delay + 1ms);
}

void add_point(std::vector<UsagePoint>& history, UsagePoint point) {
  history.push_back(point);
  if (history.size() <= kMostPoints) {
    return;
  }
  const Duration spacing = spacing_for(point.time - history.front().time);
  std::vector<UsagePoint> kept;
  for (const UsagePoint& each : history) {
    if (kept.size() >= 2 && kept.back().time - kept[kept.size() - 2].time < spacing) {
      kept.back() = {each.time, each.cpu, std::max(each.memory, kept.back().memory)};
    } else {
      kept.push_back(each);
    }
  }
  history = std::move(kept);
}

// The memory's file is the costly one.
void read_if_awake(const cgroup::Group& group, Reading& reading) {
  if (!reading.cpu || cgroup::cpu_time(group) != reading.cpu) {
    Usage usage;
    cgroup::read_usage(group, usage);
    reading = {usage.cpu, usage.memory};
  }
}

void take_points(Core& core, const std::vector<JobPtr>& jobs, const std::vector<Reading>& readings,
                 Time time) {
  for (size_t index = 0; index < jobs.size(); ++index) {
    Job& job = *jobs[index];
    auto& history = job.record.history;
    bool asleep = true;
    job.last_reading = readings[index];
    if (job.is_active() && readings[index].cpu) {
      const Duration cpu =
          with_earlier_runs({.cpu = readings[index].cpu}, job.runtime.earlier_runs).cpu.value_or(Duration(0));
      asleep = !history.empty() && history.back().cpu == cpu;
      add_point(history, {time, cpu, readings[index].memory});
      if (history.size() % kPointsBetweenSaves == 0) {
        save_eventually(core, job);
      }
    }
    job.next_point = next_look(job, asleep);
  }
}

void look_at_due_jobs(Accounting& accounting) {
  std::vector<JobPtr> due;
  std::vector<std::shared_ptr<const cgroup::Group>> groups;
  std::vector<Reading> readings;
  for (const auto& job : accounting.core.jobs.unqueued()) {
    if (job->is_active() && job->group && job->next_point <= instant_now()) {
      due.push_back(job);
      groups.push_back(job->group);
      readings.push_back(job->last_reading);
    }
  }
  accounting.next_point = Instant::min();
  accounting.core.queries.run(
      [groups = std::move(groups), readings = std::move(readings)]() mutable {
        for (size_t index = 0; index < groups.size(); ++index) {
          read_if_awake(*groups[index], readings[index]);
        }
        return std::move(readings);
      },
      [&accounting, due = std::move(due), time = time_now()](const std::vector<Reading>& readings) {
        take_points(accounting.core, due, readings, time);
        accounting.next_point = Instant::max();
        for (const auto& job : accounting.core.jobs.unqueued()) {
          if (job->is_active() && job->group) {
            keep_history(accounting, *job);
          }
        }
      });
}

}  // namespace

void keep_history(Accounting& accounting, Job& job) {
  if (job.next_point == Instant()) {
    job.next_point = std::chrono::ceil<std::chrono::seconds>(instant_now() + 500ms);
  }
  if (job.next_point < accounting.next_point) {
    accounting.next_point = job.next_point;
    accounting.history_timer =
        accounting.core.loop.at(job.next_point, [&accounting] { look_at_due_jobs(accounting); });
  }
}

void close_history(JobRecord& record) {
  if (!record.history.empty() && record.usage.cpu && record.ended_at > record.history.back().time) {
    add_point(record.history, {*record.ended_at, *record.usage.cpu, std::nullopt});
  }
}

}  // namespace bridle::agent
