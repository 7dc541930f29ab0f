#include "agent/jobs/running.h"

#include <sys/epoll.h>

#include "agent/jobs/ending.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/measure.h"
#include "agent/jobs/shortages.h"
#include "enforce/cgroup/readings.h"
#include "enforce/policy/time_limits.h"

namespace bridle {
namespace {

Progress progress_of(const Job& job) {
  Progress progress{.usable_cpus = 0, .now = time_now()};
  if (job.phase() != Phase::kRunning) {
    return progress;
  }
  progress.wall = wall_time(job, instant_now());
  progress.usable_cpus = 1;
  if (job.record.limits.cpu_time && job.group) {
    progress.usable_cpus = std::max<int64_t>(std::ssize(cgroup::usable_cores(*job.group)), 1);
    progress.cpu = cgroup::cpu_time(*job.group).value_or(Duration(0));
  }
  return progress;
}

}  // namespace

Duration wall_time(const Job& job, Instant now) {
  const Attempt& attempt = job.life.attempt;
  const Instant end = attempt.leader_gone.value_or(now);
  return std::max(end - attempt.started.value_or(end), Duration(0));
}

void review_deadlines(Node& node, const JobPtr& job) {
  job->watches.deadline = {};
  job->watches.stop_time = {};
  if (job->phase() != Phase::kRunning && job->phase() != Phase::kQueued) {
    return;
  }
  const Limits& limits = job->record.limits;
  const Progress progress = progress_of(*job);
  if (const auto verdict = judge_time(job->record.id, limits, progress)) {
    carry_out(node, *verdict);
    return;
  }
  const auto again = while_alive(job, [&node](const JobPtr& due) { review_deadlines(node, due); });
  if (const auto delay = time_to_next_look(limits, progress)) {
    job->watches.deadline = node.loop.after(*delay, again);
  }
  if (limits.stop_at) {
    job->watches.stop_time = node.loop.at(*limits.stop_at, again);
  }
}

std::unique_ptr<WatchedAlarm> watch_alarm(Node& node, Result<cgroup::Alarm> alarm,
                                          std::function<void()> action) {
  if (!alarm) {
    node.log.warn(alarm.error().message);
    return nullptr;
  }
  auto watched = std::make_unique<WatchedAlarm>(WatchedAlarm{.alarm = std::move(*alarm)});
  watched->watch = node.loop.on_ready(watched->alarm.fd(), watched->alarm.poll_events(),
                                      [self = watched.get(), action = std::move(action)] {
                                        if (!self->alarm.reset()) {
                                          self->watch = {};
                                        }
                                        action();
                                      });
  return watched;
}

void watch_processes(Node& node, const JobPtr& job) {
  if (job->leader && !job->watches.leader && !job->life.attempt.leader_gone) {
    job->watches.leader =
        node.loop.on_ready(job->leader.get(), EPOLLIN,
                           while_alive(job, [&node](const JobPtr& ended) { on_leader_exit(node, ended); }));
  }
  watch_for_shortages(node, job);
  keep_sampling(node);
}

void enter_running(Node& node, const JobPtr& job) {
  watch_processes(node, job);
  if (job->life.attempt.kill_at) {
    stop_job(node, job);
  } else if (!job->leader) {
    on_leader_exit(node, job);
  } else {
    review_deadlines(node, job);
  }
}

}  // namespace bridle
