#include "agent/jobs/running.h"

#include <sys/epoll.h>

#include "agent/checkpoints/saving.h"
#include "agent/cluster/parts.h"
#include "agent/cluster/terms.h"
#include "agent/jobs/deadlines.h"
#include "agent/jobs/ending.h"
#include "agent/jobs/history.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/measure.h"
#include "agent/jobs/rota.h"
#include "agent/jobs/shortages.h"
#include "agent/launch/guests.h"

namespace bridle {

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
  tether(node, job);
  keep_sampling(node);
  keep_history(node, *job);
}

void enter_running(Node& node, const JobPtr& job) {
  watch_processes(node, job);
  take_up_saves(node, job);
  if (job->life.attempt.kill_at) {
    stop_job(node, job);
  } else if (!job->leader) {
    on_leader_exit(node, job);
  } else {
    review_deadlines(node, job);
  }
  obey_terms(node, job);
  // Before the job is let go, so that a gang never runs out of its turn.
  if (!node.recovering && (job->record.sharing.is_gang() || !node.rota.gangs.empty())) {
    review_gangs(node);
  }
}

}  // namespace bridle
