#include "agent/lifecycle/running.h"

#include <sys/epoll.h>

#include <algorithm>

#include "agent/accounting/gpu_meter.h"
#include "agent/accounting/history.h"
#include "agent/core/processes.h"
#include "agent/lifecycle/deadlines.h"
#include "agent/lifecycle/ending.h"
#include "agent/lifecycle/shortages.h"

namespace bridle::agent {

std::unique_ptr<WatchedAlarm> watch_alarm(Core& core, Result<cgroup::Alarm> alarm,
                                          std::function<void()> action) {
  if (!alarm) {
    core.log.warn(alarm.error().message);
    return nullptr;
  }
  auto watched = std::make_unique<WatchedAlarm>(WatchedAlarm{.alarm = std::move(*alarm)});
  watched->watch = core.loop.on_ready(watched->alarm.fd(), watched->alarm.poll_events(),
                                      [self = watched.get(), action = std::move(action)] {
                                        if (!self->alarm.reset()) {
                                          self->watch = {};
                                        }
                                        action();
                                      });
  return watched;
}

void watch_processes(Lifecycle& lifecycle, const JobPtr& job) {
  if (job->leader && !job->watches.leader && !job->runtime.attempt.leader_gone) {
    job->watches.leader = lifecycle.core.loop.on_ready(
        job->leader.get(), EPOLLIN,
        while_alive(job, [&lifecycle](const JobPtr& ended) { on_leader_exit(lifecycle, ended); }));
  }
  watch_for_shortages(lifecycle, job);
  tether(lifecycle, job);
  keep_sampling(lifecycle.accounting);
  keep_metering_gpus(lifecycle.accounting, *job);
  keep_history(lifecycle.accounting, *job);
}

void enter_running(Lifecycle& lifecycle, const JobPtr& job) {
  watch_processes(lifecycle, job);
  lifecycle.checkpointer->resume_saves(job);
  if (job->runtime.attempt.kill_at) {
    stop_job(lifecycle, job);
  } else if (!job->leader && has_leader(*job)) {
    on_leader_exit(lifecycle, job);
  } else {
    review_deadlines(lifecycle, job);
  }
  lifecycle.began_running.notify(job);
}

void tether(Lifecycle& lifecycle, const JobPtr& job) {
  const Origin& origin = job->runtime.origin;
  const auto caller = origin.relay ? origin.relay : origin.foreground;
  if (!origin.guest || !caller || job->watches.host) {
    return;
  }
  const auto cut = while_alive(job, [&lifecycle](const JobPtr& orphan) {
    orphan->watches.host = {};
    carry_out(lifecycle, {.job = orphan->record.id,
                          .action = Action::kEnd,
                          .rule = Rule::kSlurm,
                          .message = "the `bridle run` that held its place in Slurm's job has gone",
                          .grace = Duration(0)});
  });
  job->tether = reopen(*caller);
  job->watches.host = job->tether ? lifecycle.core.loop.on_ready(job->tether.get(), EPOLLIN, cut)
                                  : lifecycle.core.loop.after(Duration(0), cut);
}

}  // namespace bridle::agent
