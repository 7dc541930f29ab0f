#include "agent/lifecycle/deadlines.h"

#include "agent/lifecycle/finishing.h"
#include "agent/lifecycle/preemption.h"
#include "agent/lifecycle/warnings.h"
#include "enforce/cgroup/readings.h"
#include "enforce/policy/time_limits.h"

namespace bridle::agent {
namespace {

template <typename T>
void lower(std::optional<T>& least, const T& candidate) {
  least = std::min(least.value_or(candidate), candidate);
}

Progress progress_of(const Job& job) {
  const bool running = job.record.state == JobState::kRunning;
  const Usage earlier = earlier_use(job);
  const Uncharged& uncharged = job.record.uncharged;
  Progress progress{
      .wall = wall_time(job, instant_now()) + earlier.wall.value_or(uncharged.wall) - uncharged.wall,
      .usable_cpus = running ? 1 : 0,
      .now = time_now()};
  if (job.record.limits.cpu_time && job.group) {
    progress.cpu = cgroup::cpu_time(*job.group).value_or(Duration(0)) + earlier.cpu.value_or(uncharged.cpu) -
                   uncharged.cpu;
    progress.usable_cpus *= std::max<int64_t>(std::ssize(cgroup::usable_cores(*job.group)), 1);
  }
  return progress;
}

void review_one(Lifecycle& lifecycle, const JobPtr& job) {
  if (job->phase() != Phase::kRunning && job->phase() != Phase::kQueued) {
    return;
  }
  const Limits& limits = job->record.limits;
  const Progress progress = progress_of(*job);
  if (auto verdict = judge_time(job->record.id, limits, progress)) {
    if (job->watches.save_retry) {
      return;
    }
    const bool saves = job->record.sharing.saving.on_limit == OnLimit::kCheckpoint;
    if (saves && job->phase() == Phase::kRunning) {
      verdict->fallback = std::exchange(verdict->action, Action::kVacate);
    }
    if (saves && job->runtime.vacated && job->phase() == Phase::kQueued) {
      conclude(lifecycle, job);
    } else {
      carry_out(lifecycle, *verdict);
    }
    return;
  }
  if (is_suspended_for(*job, SuspendReason::kCheckpoint)) {
    job->watches.save_retry = {};
    carry_out(lifecycle, {.job = job->record.id,
                          .action = Action::kResume,
                          .rule = Rule::kCheckpoint,
                          .message = "it has been given more time",
                          .suspend_reason = SuspendReason::kCheckpoint});
  }
  std::optional<Time> stop_time = limits.stop_at;
  if (job->phase() == Phase::kRunning) {
    const auto stop = coming_stop(lifecycle.core, job);
    announce_stop(lifecycle.core, job, stop_to_announce(lifecycle.core, job));
    review_warnings(lifecycle.core, job);
    if (stop && !job->record.parent && stop->time <= progress.now) {
      preempt_now(lifecycle, job, stop->cause);
      return;
    }
    if (stop && !job->record.parent) {
      lower(stop_time, stop->time);
    }
  }
  const auto again = while_alive(job, [&lifecycle](const JobPtr& due) { review_deadlines(lifecycle, due); });
  const auto delay = time_to_next_look(limits, progress);
  // From when the progress was read, since announcing and warning take time.
  job->watches.deadline =
      delay ? lifecycle.core.loop.after(*delay - (time_now() - progress.now), again) : Watch();
  job->watches.stop_time = stop_time ? lifecycle.core.loop.at(*stop_time, again) : Watch();
}

}  // namespace

void review_deadlines(Lifecycle& lifecycle, const JobPtr& job) {
  for (const auto& member : lifecycle.core.jobs.family_of(job)) {
    review_one(lifecycle, member);
  }
}

Outlook outlook_of(const Core& core, const JobPtr& job) {
  Outlook outlook{.stop = job->record.announced_stop, .usable_cpus = 0, .now = time_now()};
  for (JobPtr member = job; member; member = core.jobs.parent_of(*member)) {
    const Limits& limits = member->record.limits;
    const Progress progress = progress_of(*member);
    outlook.usable_cpus = std::max(outlook.usable_cpus, progress.usable_cpus);
    if (limits.cpu_time) {
      lower(outlook.cpu_left, *limits.cpu_time - progress.cpu);
    }
    if (limits.wall_time) {
      lower(outlook.wall_left, *limits.wall_time - progress.wall);
    }
    if (limits.stop_at) {
      lower(outlook.stop, Stop{*limits.stop_at, StopCause::kStopAt});
    }
  }
  return outlook;
}

}  // namespace bridle::agent
