#include "agent/scheduling/job_requests.h"

#include <algorithm>

#include "agent/core/drain.h"
#include "agent/launch/devices.h"
#include "agent/lifecycle/preemption.h"
#include "common/text/unit_text.h"
#include "enforce/policy/totals.h"

namespace bridle::agent {
namespace {

// A part is tried on an unhealthy node too, so that it goes back to the controller.
bool is_kept_back(const Launcher& launcher, const Job& job) {
  return job.phase() == Phase::kQueued &&
         (is_drained(launcher.core, job.runtime.desired) || awaits_relief(job) || job.queue.withheld > 0 ||
          (!launcher.health.is_well() && !job.runtime.desired));
}

bool is_preempted_by_controller(const Job& job) {
  return job.runtime.desired && job.runtime.desired->phase == DesiredPhase::kSuspend;
}

Standing standing_of(const Job& job) {
  if (job.phase() == Phase::kQueued) {
    return Standing::kQueued;
  }
  if (job.runtime.attempt.preemption) {
    return Standing::kLeaving;
  }
  return is_suspended_for(job, SuspendReason::kPreemption) ? Standing::kPreempted : Standing::kRunning;
}

}  // namespace

Resources demand_of(const Core& core, const Job& job, const Limits& limits) {
  const Cpus slots = is_suspended_for(job, SuspendReason::kIdle) || is_preempted_by_controller(job)
                         ? Cpus{0}
                         : limits.slots.value_or(Cpus{0});
  return {job.record.sharing.is_gang() ? width_of(slots, limits.cores) : slots,
          limits.memory.value_or(Bytes{0}), gpus_wanted(core.settings.devices, limits)};
}

void LocalRequests::add(const Core& core, const JobPtr& job) {
  const Sharing& sharing = job->record.sharing;
  LocalRequest request{
      .id = job->record.id,
      .standing = standing_of(*job),
      .rank = sharing.rank(),
      .demand = demand_of(core, *job, job->record.limits),
      .gang = sharing.is_gang(),
      .must_fit = (core.settings.node.when_full != WhenFull::kStart && !job->runtime.desired) ||
                  job->runtime.displaced,
      .is_from_cluster = job->runtime.desired.has_value(),
      .uid = job->record.uid,
      .turn = core.jobs.share_of(job->record.uid).turn,
      .totals = totals_for(core.settings.ceilings, job->runtime.origin.identity)};
  // One who has no job yet is behind all who have.
  request.turn = request.turn > 0 ? request.turn : kUnlimitedCount;
  // One that is ending by itself is left to it.
  const bool preemptible = (job->phase() == Phase::kRunning || job->phase() == Phase::kStarting) &&
                           !job->runtime.attempt.kill_at && !is_vacating(*job) && !job->runtime.vacated &&
                           !is_preempted_by_controller(*job);
  if (preemptible || request.standing == Standing::kLeaving) {
    request.preempt_mode = sharing.preempt_mode(StopCause::kPreemption);
    request.yields_at_once =
        request.preempt_mode == OnPreempt::kSuspend && notice_before_preemption(core, job) == Duration(0);
  }
  jobs.push_back(job);
  facts.push_back(std::move(request));
}

LocalRequests local_requests(const Launcher& launcher, size_t depth) {
  LocalRequests requests;
  std::vector<JobPtr> jobs = launcher.core.jobs.unqueued();
  std::erase_if(jobs, [](const JobPtr& job) {
    return job->record.parent || job->phase() == Phase::kEnded || job->phase() == Phase::kClearing;
  });
  std::vector<JobPtr> yielding;
  const size_t unqueued = jobs.size();
  const bool is_closed = launcher.core.drain || !launcher.health.is_well();
  for (const auto& [kind, line] : launcher.core.jobs.lines()) {
    size_t taken = 0;
    // That keeps back all of the node's own.
    auto next = is_closed && !line.begin()->second->runtime.desired ? line.end() : line.begin();
    for (; next != line.end() && taken < depth; ++next) {
      if (const JobPtr& job = next->second; !job->record.parent && !is_kept_back(launcher, *job)) {
        const bool yields = job->queue.yields_until > instant_now();
        (yields ? yielding : jobs).push_back(job);
        taken += yields ? 0 : 1;
      }
    }
    if (next != line.end() && taken > 0) {
      requests.last_seen.insert(jobs.back());
    }
  }
  if (jobs.size() == unqueued) {
    std::ranges::move(yielding, std::back_inserter(jobs));
  }
  std::ranges::sort(jobs, {}, [](const JobPtr& job) {
    return std::pair<size_t, std::string_view>(job->record.id.text.size(), job->record.id.text);
  });
  for (const JobPtr& job : jobs) {
    requests.add(launcher.core, job);
  }
  return requests;
}

int64_t most_jobs_with_descriptors() {
  constexpr int64_t kDescriptorsForEachJob = 5;
  return descriptor_limit() * 3 / 4 / kDescriptorsForEachJob;
}

Status check_could_fit(const Scheduler& scheduler, const Job& job, const Limits& limits) {
  const bool gang = job.record.sharing.is_gang();
  if (!gang && scheduler.core.settings.node.when_full == WhenFull::kStart) {
    return {};
  }
  const Resources demand = demand_of(scheduler.core, job, limits);
  const std::string_view kind = gang ? "gang" : "job";
  if (demand.slots > scheduler.capacity.slots) {
    return fail(
        "the {} can never fit on this node: it needs {} slots at once, and the node has {} CPUs; ask for "
        "fewer with --slots",
        kind, format_cpus(demand.slots), format_cpus(scheduler.capacity.slots));
  }
  if (demand.memory > scheduler.capacity.memory) {
    return fail(
        "the {} can never fit on this node: it needs {} of memory, and the node has {}; ask for less with "
        "--mem",
        kind, format_size(demand.memory), format_size(scheduler.capacity.memory));
  }
  return {};
}

}  // namespace bridle::agent
