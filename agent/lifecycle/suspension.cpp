#include "agent/lifecycle/suspension.h"

#include <algorithm>

#include "agent/lifecycle/deadlines.h"
#include "enforce/cgroup/members.h"

namespace bridle::agent {
namespace {

// The kernel's own alarm for a freeze can come 10 ms late.
constexpr Duration kFirstFreezeLook = std::chrono::microseconds(50);
constexpr Duration kLongestFreezeLook = std::chrono::milliseconds(50);

void mark(std::vector<SuspendReason>& suspend_reasons, SuspendReason suspend_reason, bool held) {
  std::erase(suspend_reasons, suspend_reason);
  if (held) {
    suspend_reasons.insert(std::upper_bound(suspend_reasons.begin(), suspend_reasons.end(), suspend_reason),
                           suspend_reason);
  }
}

void set_clock(Job& job, bool suspended) {
  Attempt& attempt = job.runtime.attempt;
  if (suspended != attempt.suspended_since.has_value()) {
    const Instant now = instant_now();
    attempt.suspended = suspended_time(job, now);
    attempt.suspended_since = suspended ? std::optional(now) : std::nullopt;
  }
  if (const bool by_owner = is_suspended_for(job, SuspendReason::kOwner);
      by_owner != attempt.suspended_by_owner_since.has_value()) {
    const Instant now = instant_now();
    attempt.suspended_by_owner = time_suspended_by_owner(job, now);
    attempt.suspended_by_owner_since = by_owner ? std::optional(now) : std::nullopt;
  }
}

void look(Core& core, std::vector<JobPtr> jobs, Instant deadline, Duration delay, Watch& timer,
          std::function<void(bool)> done) {
  std::erase_if(jobs, [](const JobPtr& job) {
    return job->freezer_on != true || !job->group || cgroup::is_frozen(*job->group);
  });
  if (jobs.empty() || instant_now() >= deadline) {
    timer = {};
    done(jobs.empty());
    return;
  }
  timer = core.loop.after(
      delay, [&core, jobs = std::move(jobs), deadline, delay, &timer, done = std::move(done)] {
        look(core, jobs, deadline, std::min(delay * 5 / 4, kLongestFreezeLook), timer, done);
      });
}

}  // namespace

void apply_suspension(Core& core, const JobPtr& job) {
  const bool running = job->phase() == Phase::kRunning;
  if (!running && job->phase() != Phase::kStarting) {
    job->record.suspended_by.clear();
  }
  const JobPtr parent = core.jobs.parent_of(*job);
  mark(job->record.suspended_by, SuspendReason::kParent,
       running && parent && parent->record.state == JobState::kSuspended);
  const bool suspended = running && !job->record.suspended_by.empty();
  // A parent's freeze reaches down by itself.
  // A job must run in order to save itself.
  // SIGKILL needs no thaw, which would let a part that was never let go run its command for a moment.
  const bool frozen = (suspended && (is_set_aside(*job) || is_suspended_for(*job, SuspendReason::kGang)) &&
                       (!is_vacating(*job) || is_virtual_node(*job))) ||
                      (job->phase() == Phase::kKilling && job->freezer_on == true);
  const bool criu_has_freezer = job->runtime.attempt.operation || (is_being_dumped(*job) && job->freezer_on);
  if (job->group && job->freezer_on != frozen && !criu_has_freezer) {
    const Status written = cgroup::set_frozen(*job->group, frozen);
    core.log.warn_if(written);
    job->freezer_on = written ? std::optional(frozen) : std::nullopt;
  }
  set_clock(*job, suspended);
  if (running) {
    job->record.state = suspended ? JobState::kSuspended : JobState::kRunning;
  }
  for (const auto& nested : core.jobs.nested_in(*job)) {
    apply_suspension(core, nested);
  }
}

void set_suspended(Core& core, const JobPtr& job, SuspendReason suspend_reason, bool held) {
  mark(job->record.suspended_by, suspend_reason, held);
  if (suspend_reason == SuspendReason::kOwner || suspend_reason == SuspendReason::kOperator) {
    mark(job->record.lasting_suspensions, suspend_reason, held);
  }
  // A gang comes back to wait for its turn.
  if (suspend_reason != SuspendReason::kGang && job->record.sharing.is_gang()) {
    mark(job->record.suspended_by, SuspendReason::kGang, !is_set_aside(*job));
  }
  apply_suspension(core, job);
}

void suspension_changed(Lifecycle& lifecycle, const JobPtr& job) {
  for (const auto& member : lifecycle.core.jobs.family_of(job)) {
    save_eventually(lifecycle.core, *member);
    notify_observers(*member);
  }
  review_deadlines(lifecycle, job);
}

void await_frozen(Core& core, std::vector<JobPtr> jobs, Duration patience, Watch& timer,
                  std::function<void(bool)> done) {
  look(core, std::move(jobs), instant_now() + patience, kFirstFreezeLook, timer, std::move(done));
}

}  // namespace bridle::agent
