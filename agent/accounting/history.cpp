#include "agent/accounting/history.h"

#include "agent/core/event_log.h"
#include "enforce/cgroup/readings.h"

namespace bridle::agent {
namespace {

using namespace std::chrono_literals;

constexpr size_t kPointsBetweenSaves = 8;

// A job that sleeps is looked at less often. Looks fall on whole seconds, so that jobs share them.
Instant next_look(const Job& job, bool asleep) {
  const Duration age = time_now() - job.record.started_at.value_or(time_now());
  const Duration delay = std::max<Duration>(point_spacing(age), asleep ? std::min<Duration>(age, 1min) : 0s);
  return std::chrono::ceil<std::chrono::seconds>(instant_now() + delay + 1ms);
}

// The threads that are there now have their own figures, and stand for the others that have run since the
// last look.
Duration estimate_wait(const Reading& before, const Reading& now) {
  cgroup::ThreadTimes sum;
  for (const auto& [thread, times] : now.threads) {
    const auto known = before.threads.find(thread);
    const bool is_same = known != before.threads.end() && known->second.ran <= times.ran;
    sum.ran += times.ran - (is_same ? known->second.ran : Duration(0));
    sum.waited += times.waited - (is_same ? known->second.waited : Duration(0));
  }
  const Duration cpu = now.cpu.value_or(Duration(0)) - before.cpu.value_or(Duration(0));
  // A shell that starts brief programs waits far longer than it runs, which they do not.
  const Duration waited = std::max(sum.waited, Duration(0));
  const double ratio =
      sum.ran > std::max(cpu / 100, Duration(0)) ? std::min(as_real(waited) / as_real(sum.ran), 1.0) : 0;
  return waited + scaled(std::max(cpu - sum.ran, Duration(0)), ratio);
}

// The other files are the costly ones.
void read_if_awake(const cgroup::Group& group, Reading& reading) {
  reading.new_wait = {};
  if (!reading.cpu || cgroup::cpu_time(group) != reading.cpu) {
    Usage usage;
    cgroup::read_usage(group, usage);
    Reading now{usage.cpu, usage.memory, cgroup::thread_times(group)};
    now.new_wait = estimate_wait(reading, now);
    reading = std::move(now);
  }
}

// An agent's first look at a job sees all its waits so far, which an earlier agent may have counted.
void count_wait(Job& job, const Reading& reading) {
  auto& wait = job.runtime.attempt.cpu_wait;
  if (!reading.threads.empty()) {
    const Duration before = wait.value_or(Duration(0));
    wait = job.last_reading.cpu ? before + reading.new_wait : std::max(before, reading.new_wait);
  }
}

void take_points(Core& core, const std::vector<JobPtr>& jobs, const std::vector<Reading>& readings,
                 Time time) {
  for (size_t index = 0; index < jobs.size(); ++index) {
    Job& job = *jobs[index];
    auto& history = job.record.history;
    bool asleep = true;
    if (job.is_active() && readings[index].cpu) {
      count_wait(job, readings[index]);
      job.last_reading = readings[index];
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
