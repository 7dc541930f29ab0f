#include "agent/lifecycle/queued.h"

#include <sys/epoll.h>

#include "agent/lifecycle/deadlines.h"
#include "agent/lifecycle/running.h"

namespace bridle::agent {

bool may_wait(const Launcher& launcher, const Job& job) {
  const WhenFull when_full = launcher.core.settings.node.when_full;
  return job.runtime.origin.way != WayIn::kAdopt &&
         (when_full == WhenFull::kWait || launcher.health.is_getting_ready() ||
          (when_full == WhenFull::kStart && job.record.sharing.is_gang() && !launcher.core.drain));
}

void enter_queued(Lifecycle& lifecycle, const JobPtr& job) {
  const auto cancel = while_alive(job, [&lifecycle](const JobPtr& orphan) {
    carry_out(lifecycle, {.job = orphan->record.id,
                          .action = Action::kEnd,
                          .rule = Rule::kRequest,
                          .message = "the `bridle run` that waited for it went away"});
  });
  if (job->leader) {
    job->watches.leader = lifecycle.core.loop.on_ready(job->leader.get(), EPOLLIN, cancel);
  } else if (job->runtime.origin.way == WayIn::kAttach) {
    cancel();
    return;
  }
  if (job->queue.yields_until > instant_now()) {
    job->watches.retry =
        lifecycle.core.loop.at(job->queue.yields_until, [&lifecycle] { lifecycle.room_changed.notify(); });
  }
  tether(lifecycle, job);
  lifecycle.joined_queue.notify(job);
  lifecycle.room_changed.notify();
  review_deadlines(lifecycle, job);
}

}  // namespace bridle::agent
