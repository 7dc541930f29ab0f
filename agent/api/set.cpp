#include <fmt/format.h>

#include <algorithm>

#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/core/records.h"
#include "agent/guards/slice_bus.h"
#include "agent/lifecycle/change_limits.h"
#include "common/util/cgroup_files.h"
#include "enforce/cgroup/write_limits.h"
#include "enforce/policy/admission.h"
#include "enforce/policy/totals.h"

namespace bridle::agent {
namespace {

bool caller_is_inside(const Call& call, const Job& job) {
  return is_within(call.caller->cgroup, job.runtime.position.unified);
}

Result<Limits> new_limits(const Scheduler& scheduler, const Call& call, const Job& job,
                          const Limits& change) {
  const JobPtr parent = scheduler.core.jobs.parent_of(job);
  const auto place = parent ? parent->group : job.parent_cgroup ? job.parent_cgroup->group : nullptr;
  const auto& group = job.group ? job.group : place;
  if (!group) {
    return fail("the cgroups of job {} have gone", job.record.id.text);
  }
  const Bounds bounds{
      .inherited = tightest(job.runtime.inherited, limits_around(scheduler.core, parent)),
      .site = tightest(ceiling_for(scheduler.core.settings.ceilings, job.runtime.origin.identity),
                       ceiling_for(scheduler.core.settings.ceilings, call.caller->identity)),
      .imposed = job.runtime.imposed,
      .may_exceed = may(scheduler.core, call, Act::kExceedCeiling).has_value(),
      .caller_is_inside = caller_is_inside(call, job)};
  Limits limits =
      TRY(amend(job.record.limits, change, bounds, cgroup::accounts_for_swap(*group), time_now()));
  const Identity& owner = job.runtime.origin.identity;
  const Totals totals = totals_for(scheduler.core.settings.ceilings, owner);
  TRY(check_within_totals(change, totals, owner));
  const Limits& before = job.record.limits;
  const Bytes swap = limits.swap.value_or(Bytes::max());
  if (!bounds.may_exceed &&
      (swap > before.swap.value_or(Bytes::max()) || (before.memory && limits.memory > before.memory))) {
    TRY(check_swap_is_covered(bounds.site, totals, {.memory = limits.memory, .swap = swap}));
  }
  // Cores are chosen among those above the job, and not among the ones that it has now.
  Limits to_check = limits;
  to_check.cores = place ? change.cores : CoreList();
  TRY(cgroup::check_enforceable(place ? *place : *group, to_check));
  TRY(check_growth(scheduler, job, limits));
  return limits;
}

Event change_event(const Call& call, const Limits& before, const JobOptions& change) {
  std::vector<std::string> parts;
  const auto old_values = describe(before);
  for (const auto& [option, value] : describe(change.limits)) {
    const auto old = std::find_if(old_values.begin(), old_values.end(),
                                  [name = option](auto& entry) { return entry.first == name; });
    parts.push_back(
        fmt::format("--{} {} (was {})", option, value, old == old_values.end() ? "not set" : old->second));
  }
  if (change.name) {
    parts.emplace_back("a new --name");
  }
  return event_by(call, EventKind::kSet, fmt::format("set {}", fmt::join(parts, ", ")));
}

}  // namespace

Status handle(Api& api, const Call& call, const SetRequest& request) {
  const JobPtr job = TRY(find_live_job(api.core, call, request.id));
  // Only the controller knows the job's bank, and what room it has promised to others.
  if (job->runtime.desired && !call.caller->identity.is_cluster_operator.has_value()) {
    return fail("job {0} is a part of job {1}, which only the controller may change; use `bridle set {1}`",
                request.id.text, job->record.public_id().text);
  }
  TRY(validate(request.options));
  if (request.wishes != QueueWishes()) {
    return fail("job {} is this node's own, so its class is settled, and it has no bank or priority",
                request.id.text);
  }
  if (!request.options.environment.empty() || request.options.sharing != Sharing()) {
    return fail(
        "only the limits and the name can be changed once a job has started; start a new job with it");
  }
  if (request.options.limits == Limits() && !request.options.name) {
    return fail("there is nothing to change; give an option, such as --mem 4G");
  }
  if (job->runtime.limits_in_flux || job->phase() == Phase::kStarting || job->phase() == Phase::kClearing) {
    call.reply(
        Refusal{.message = fmt::format("job {} is being started or changed", job->record.public_id().text),
                .retry = true});
    return {};
  }
  if (job->phase() != Phase::kRunning && job->phase() != Phase::kQueued) {
    return fail("job {} is ending, so its limits no longer matter", job->record.public_id().text);
  }
  const Limits limits = TRY(new_limits(api.scheduler, call, *job, request.options.limits));
  change_limits(
      api.lifecycle, job, limits,
      [&api, call, job, change = request.options, before = job->record.limits](const Status& changed) {
        if (!changed) {
          call.refuse(changed.error());
          return;
        }
        job->record.name = change.name ? change.name : job->record.name;
        if (call.caller->identity.uid != job->record.uid) {
          impose(job->runtime.imposed, change.limits);
        }
        note(api.core, *job, change_event(call, before, change));
        save_eventually(api.core, *job);
        measure(api.accounting, {public_record(api.core, *job)}, false,
                [call](std::vector<JobRecord> records) { call.reply(JobReply{std::move(records.front())}); });
      });
  return {};
}

}  // namespace bridle::agent
