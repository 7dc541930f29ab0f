#include "agent/jobs/suspension.h"

#include <algorithm>

#include "agent/jobs/deadlines.h"
#include "agent/jobs/ledger.h"
#include "enforce/cgroup/members.h"

namespace bridle {
namespace {

// The kernel's own alarm for a freeze can come 10 ms late.
constexpr Duration kFirstFreezeLook = std::chrono::microseconds(50);
constexpr Duration kLongestFreezeLook = std::chrono::milliseconds(50);

void mark(std::vector<Hold>& holds, Hold hold, bool held) {
  std::erase(holds, hold);
  if (held) {
    holds.insert(std::upper_bound(holds.begin(), holds.end(), hold), hold);
  }
}

void set_clock(Job& job, bool suspended) {
  Attempt& attempt = job.life.attempt;
  if (suspended != attempt.suspended_since.has_value()) {
    const Instant now = instant_now();
    attempt.suspended = suspended_time(job, now);
    attempt.suspended_since = suspended ? std::optional(now) : std::nullopt;
  }
}

void look(Node& node, std::vector<JobPtr> jobs, Instant deadline, Duration delay, Watch& timer,
          std::function<void(bool)> done) {
  std::erase_if(jobs, [](const JobPtr& job) {
    return job->freezer_on != true || !job->group || cgroup::is_frozen(*job->group);
  });
  if (jobs.empty() || instant_now() >= deadline) {
    timer = {};
    done(jobs.empty());
    return;
  }
  timer = node.loop.after(
      delay, [&node, jobs = std::move(jobs), deadline, delay, &timer, done = std::move(done)] {
        look(node, jobs, deadline, std::min(delay * 5 / 4, kLongestFreezeLook), timer, done);
      });
}

}  // namespace

bool awaits_relief(const Job& job) {
  const auto& vacated = job.life.vacated;
  return vacated && (vacated->hold == Hold::kCpuOffender || vacated->hold == Hold::kMemoryPressure);
}

bool has_hold(const Job& job, Hold hold) {
  if (awaits_relief(job)) {
    return job.life.vacated->hold == hold;
  }
  const auto& holds = job.record.suspended_by;
  return std::find(holds.begin(), holds.end(), hold) != holds.end();
}

bool is_set_aside(const Job& job) {
  const auto& holds = job.record.suspended_by;
  return std::any_of(holds.begin(), holds.end(),
                     [](Hold hold) { return hold != Hold::kGang && hold != Hold::kParent; });
}

void apply_holds(Node& node, const JobPtr& job) {
  const bool running = job->phase() == Phase::kRunning;
  if (!running && job->phase() != Phase::kStarting) {
    job->record.suspended_by.clear();
  }
  const JobPtr parent = node.jobs.parent_of(*job);
  mark(job->record.suspended_by, Hold::kParent,
       running && parent && parent->record.state == JobState::kSuspended);
  const bool suspended = running && !job->record.suspended_by.empty();
  // A parent's freeze reaches down by itself.
  // A job must run in order to save itself.
  // SIGKILL needs no thaw, which would let a part that was never let go run its command for a moment.
  const bool frozen =
      (suspended && (is_set_aside(*job) || has_hold(*job, Hold::kGang)) && !is_vacating(*job)) ||
      (job->phase() == Phase::kKilling && job->freezer_on == true);
  const bool criu_has_freezer = job->life.attempt.errand || (is_being_dumped(*job) && job->freezer_on);
  if (job->group && job->freezer_on != frozen && !criu_has_freezer) {
    const Status written = cgroup::set_frozen(*job->group, frozen);
    node.log.warn_if(written);
    job->freezer_on = written ? std::optional(frozen) : std::nullopt;
  }
  set_clock(*job, suspended);
  if (running) {
    job->record.state = suspended ? JobState::kSuspended : JobState::kRunning;
  }
  for (const auto& nested : node.jobs.nested_in(*job)) {
    apply_holds(node, nested);
  }
}

void set_hold(Node& node, const JobPtr& job, Hold hold, bool held) {
  mark(job->record.suspended_by, hold, held);
  if (hold == Hold::kOwner || hold == Hold::kOperator) {
    mark(job->record.lasting_holds, hold, held);
  }
  // A gang comes back to wait for its turn.
  if (hold != Hold::kGang && job->record.sharing.is_gang()) {
    mark(job->record.suspended_by, Hold::kGang, !is_set_aside(*job));
  }
  apply_holds(node, job);
}

void holds_changed(Node& node, const JobPtr& job) {
  for (const auto& member : node.jobs.family_of(job)) {
    save_eventually(node, *member);
    notify_observers(*member);
  }
  review_deadlines(node, job);
}

Duration suspended_time(const Job& job, Instant now) {
  const Attempt& attempt = job.life.attempt;
  const Instant end = attempt.leader_gone.value_or(now);
  return attempt.suspended + std::max(end - attempt.suspended_since.value_or(end), Duration(0));
}

void await_frozen(Node& node, std::vector<JobPtr> jobs, Duration patience, Watch& timer,
                  std::function<void(bool)> done) {
  look(node, std::move(jobs), instant_now() + patience, kFirstFreezeLook, timer, std::move(done));
}

}  // namespace bridle
