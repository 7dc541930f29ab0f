#include "agent/jobs/tenants.h"

#include "agent/jobs/devices.h"
#include "agent/jobs/making_way.h"
#include "agent/jobs/suspension.h"
#include "common/base/unit_text.h"

namespace bridle {
namespace {

// A part is tried on an unhealthy node too, so that it goes back to the controller.
bool is_kept_back(const Node& node, const Job& job) {
  return job.phase() == Phase::kQueued && (is_drained(node, job.life.terms) || awaits_relief(job) ||
                                           job.withheld > 0 || (!node.health.is_well() && !job.life.terms));
}

Standing standing_of(const Job& job) {
  if (job.phase() == Phase::kQueued) {
    return Standing::kQueued;
  }
  if (job.life.attempt.preemption) {
    return Standing::kLeaving;
  }
  return has_hold(job, Hold::kPreemption) ? Standing::kPreempted : Standing::kRunning;
}

}  // namespace

Resources demand_of(const Node& node, const Job& job, const Limits& limits) {
  const Cpus slots = has_hold(job, Hold::kIdle) ? Cpus{0} : limits.slots.value_or(Cpus{0});
  return {job.record.sharing.is_gang() ? width_of(slots, limits.cores) : slots,
          limits.memory.value_or(Bytes{0}), gpus_wanted(node.settings.devices, limits)};
}

void Tenants::add(const Node& node, const JobPtr& job) {
  const Sharing& sharing = job->record.sharing;
  Tenant tenant{.id = job->record.id,
                .standing = standing_of(*job),
                .rank = sharing.rank(),
                .demand = demand_of(node, *job, job->record.limits),
                .gang = sharing.is_gang(),
                .must_fit = (node.settings.node.when_full != WhenFull::kStart && !job->life.terms) ||
                            job->life.displaced};
  // One that is ending by itself is left to it.
  const bool preemptible = (job->phase() == Phase::kRunning || job->phase() == Phase::kStarting) &&
                           !job->life.attempt.kill_at && !is_vacating(*job) && !job->life.terms;
  if (preemptible || tenant.standing == Standing::kLeaving) {
    tenant.fate = sharing.fate(StopCause::kPreemption);
    tenant.yields_at_once =
        tenant.fate == OnPreempt::kSuspend && notice_before_preemption(node, job) == Duration(0);
  }
  jobs.push_back(job);
  facts.push_back(std::move(tenant));
}

Tenants tenants_of(const Node& node) {
  Tenants tenants;
  tenants.jobs.reserve(node.jobs.size() + 1);
  tenants.facts.reserve(node.jobs.size() + 1);
  const auto jobs = node.jobs.all();
  const auto yields = [now = instant_now()](const JobPtr& job) {
    return job->phase() == Phase::kQueued && job->yields_until > now;
  };
  const bool others_wait = std::ranges::any_of(jobs, [&](const JobPtr& job) {
    return job->phase() == Phase::kQueued && !yields(job) && !is_kept_back(node, *job);
  });
  for (const auto& job : jobs) {
    const bool gone = job->phase() == Phase::kEnded || job->phase() == Phase::kClearing;
    if (!job->record.parent && !gone && !is_kept_back(node, *job) && !(others_wait && yields(job))) {
      tenants.add(node, job);
    }
  }
  return tenants;
}

Status check_could_fit(const Node& node, const Job& job, const Limits& limits) {
  const bool gang = job.record.sharing.is_gang();
  if (!gang && node.settings.node.when_full == WhenFull::kStart) {
    return {};
  }
  const Resources demand = demand_of(node, job, limits);
  const std::string_view kind = gang ? "gang" : "job";
  if (demand.slots > node.capacity.slots) {
    return fail(
        "the {} can never fit on this node: it needs {} slots at once, and the node has {} CPUs; ask for "
        "fewer with --slots",
        kind, format_cpus(demand.slots), format_cpus(node.capacity.slots));
  }
  if (demand.memory > node.capacity.memory) {
    return fail(
        "the {} can never fit on this node: it needs {} of memory, and the node has {}; ask for less with "
        "--mem",
        kind, format_size(demand.memory), format_size(node.capacity.memory));
  }
  return {};
}

}  // namespace bridle
