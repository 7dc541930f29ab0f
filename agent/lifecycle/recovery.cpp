#include "agent/lifecycle/recovery.h"

#include "agent/core/drain.h"
#include "agent/core/processes.h"
#include "agent/lifecycle/change_limits.h"
#include "agent/lifecycle/readiness.h"
#include "agent/lifecycle/shortages.h"
#include "agent/lifecycle/shutdown.h"
#include "agent/lifecycle/starting.h"
#include "agent/lifecycle/suspension.h"
#include "enforce/cgroup/launch_claim.h"

namespace bridle::agent {
namespace {

void resume_sampling(Accounting& accounting, Job& job) {
  const JobPtr parent = accounting.core.jobs.parent_of(job);
  const auto* parent_group = parent ? parent->group.get() : nullptr;
  const Status watched =
      start_sampling(*accounting.sampler, *job.group, parent_group, -1, is_scheduled_elsewhere(job));
  accounting.core.log.warn_if(watched);
  // It may have been reaped since it was opened, and then its status is recorded already or lost.
  const bool is_init = job.record.sharing.saving.by == SavedBy::kCriu && !job.runtime.attempt.init;
  std::ignore =
      job.leader && !is_init ? accounting.sampler->mark_leader(job.group->id(), job.leader.get()) : Status();
  if (job.record.sampler && (!watched || job.record.sampler != accounting.sampler->name())) {
    job.record.sampler = accounting.sampler->name();
    job.runtime.sampling_has_gap = true;
    note(accounting.core, job,
         {.action = EventKind::kNotice,
          .rule = Rule::kSampler,
          .message = "the sampler changed under it, so its sampled totals are unknown"});
    save_eventually(accounting.core, job);
  }
}

void take_up(Lifecycle& lifecycle, Job& job) {
  job.parent_cgroup = lifecycle.launcher.parent_cgroups.named(job.runtime.parent_cgroup);
  job.group = cgroup::Group::open(lifecycle.core.layout, job.runtime.position).value_or(nullptr);
  if (job.runtime.attempt.leader) {
    job.leader = reopen(*job.runtime.attempt.leader);
  }
  if (job.runtime.attempt.init) {
    job.init = reopen(*job.runtime.attempt.init);
  }
  if (job.runtime.origin.way == WayIn::kSpawn) {
    const auto process = job.runtime.origin.relay ? job.runtime.origin.relay : job.runtime.attempt.leader;
    const auto member = process ? std::optional(process->pid) : std::nullopt;
    job.namespaces = find_namespaces(job.runtime.origin.namespaces, member).value_or(nullptr);
  }
  if (job.group && job.phase() != Phase::kEnded) {
    recall_unsaved_end(lifecycle.core, job);
    resume_sampling(lifecycle.accounting, job);
  }
}

// An attached process waits for a word that never came, so only a spawn can have begun.
bool has_begun(const Job& job) {
  if (job.runtime.origin.way != WayIn::kSpawn || !job.group || !job.runtime.attempt.leader) {
    return false;
  }
  return !cgroup::claim_launch(job.group->fd()).value_or(true);
}

void carry_on(Lifecycle& lifecycle, const JobPtr& job) {
  const bool was_running = job->phase() == Phase::kRunning;
  if (job->phase() == Phase::kStarting) {
    if (job->runtime.attempt.operation && job->group) {
      look_for_image(lifecycle, job);
    } else if (has_begun(*job)) {
      begin(lifecycle, job);
    } else {
      abandon_start(lifecycle, job, std::nullopt);
    }
  } else {
    enter_phase(lifecycle, job);
    if (!was_running && is_being_dumped(*job)) {
      lifecycle.checkpointer->resume_saves(job);
    }
  }
  // No alarm tells of what happened before it was set.
  judge_shortages(lifecycle, job);
  if (job->runtime.limits_in_flux) {
    restore_limits(lifecycle, job);
  }
}

}  // namespace

Status recover(Lifecycle& lifecycle) {
  TRY(lifecycle.launcher.parent_cgroups.recover());
  TRY(recover_drain(lifecycle.core));
  std::set<GroupId> groups;
  for (auto& stored : TRY(lifecycle.core.store.live_jobs())) {
    const auto job = std::make_shared<Job>();
    job->record = std::move(stored.record);
    job->runtime = TRY(decode<RuntimeState>(stored.runtime));
    lifecycle.core.jobs.add(job);
    if (job->runtime.origin.boot_id == lifecycle.core.instance.boot_id) {
      take_up(lifecycle, *job);
      // The last agent may have died between a write to the freezer and the store.
      apply_suspension(lifecycle.core, job);
    } else if (job->phase() != Phase::kEnded) {
      carry_over_reboot(lifecycle.core, *job);
      if (job->phase() == Phase::kQueued) {
        save_eventually(lifecycle.core, *job);
        find_parent_cgroup(lifecycle.launcher, job,
                           [&lifecycle](const Status& found) { lifecycle.core.log.warn_if(found); });
      }
    }
    if (job->group) {
      groups.insert(job->group->id());
    }
  }
  lifecycle.accounting.sampler->forget_all_but(groups);

  // Innermost first, so that no job is told to end by its parent before it has been taken up.
  const auto jobs = lifecycle.core.jobs.all();
  std::for_each(jobs.rbegin(), jobs.rend(), [&](const JobPtr& job) { carry_on(lifecycle, job); });
  lifecycle.core.recovering = false;
  if (!jobs.empty()) {
    lifecycle.core.log.info(fmt::format("took up {} {}", jobs.size(), jobs.size() == 1 ? "job" : "jobs"));
  }
  return {};
}

}  // namespace bridle::agent
