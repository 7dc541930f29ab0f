#include "agent/jobs/recovery.h"

#include "agent/checkpoints/errands.h"
#include "agent/checkpoints/saving.h"
#include "agent/jobs/change_limits.h"
#include "agent/jobs/finishing.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/making_way.h"
#include "agent/jobs/measure.h"
#include "agent/jobs/queue.h"
#include "agent/jobs/shortages.h"
#include "agent/jobs/shutdown.h"
#include "agent/jobs/suspension.h"
#include "agent/launch/readiness.h"
#include "agent/launch/starting.h"
#include "enforce/cgroup/launch_claim.h"

namespace bridle {
namespace {

void resume_sampling(Node& node, Job& job) {
  const JobPtr parent = node.jobs.parent_of(job);
  const auto* parent_group = parent ? parent->group.get() : nullptr;
  const Status watched = start_sampling(node, *job.group, parent_group, -1);
  node.log.warn_if(watched);
  // It may have been reaped since it was opened, and then its status is recorded already or lost.
  const bool is_init = job.record.sharing.saving.by == SavedBy::kCriu && !job.life.attempt.init;
  std::ignore =
      job.leader && !is_init ? node.sampler->mark_leader(job.group->id(), job.leader.get()) : Status();
  if (job.record.sampler && (!watched || job.record.sampler != node.sampler->name())) {
    job.record.sampler = node.sampler->name();
    job.life.sampling_has_gap = true;
    note(node, job,
         {.action = "notice",
          .rule = "sampler",
          .message = "the sampler changed under it, so its sampled totals are unknown"});
    save_eventually(node, job);
  }
}

void take_up(Node& node, Job& job) {
  job.home = node.homes.named(job.life.home);
  job.group = cgroup::Group::open(node.layout, job.life.position).value_or(nullptr);
  if (job.life.attempt.leader) {
    job.leader = reopen(*job.life.attempt.leader);
  }
  if (job.life.attempt.init) {
    job.init = reopen(*job.life.attempt.init);
  }
  if (job.life.origin.way == WayIn::kSpawn) {
    const auto process = job.life.origin.relay ? job.life.origin.relay : job.life.attempt.leader;
    const auto member = process ? std::optional(process->pid) : std::nullopt;
    job.namespaces = find_namespaces(job.life.origin.namespaces, member).value_or(nullptr);
  }
  if (job.group && job.phase() != Phase::kEnded) {
    recall_unsaved_end(node, job);
    resume_sampling(node, job);
  }
}

// An attached process waits for a word that never came, so only a spawn can have begun.
bool has_begun(const Job& job) {
  if (job.life.origin.way != WayIn::kSpawn || !job.group || !job.life.attempt.leader) {
    return false;
  }
  return !cgroup::claim_launch(job.group->fd()).value_or(true);
}

void carry_on(Node& node, const JobPtr& job) {
  const bool was_running = job->phase() == Phase::kRunning;
  if (job->phase() == Phase::kStarting) {
    if (job->life.attempt.errand && job->group) {
      look_for_image(node, job);
    } else if (has_begun(*job)) {
      begin(node, job);
    } else {
      abandon_start(node, job, std::nullopt);
    }
  } else {
    enter_phase(node, job);
    if (!was_running && is_being_dumped(*job)) {
      take_up_saves(node, job);
    }
  }
  // No alarm tells of what happened before it was set.
  judge_shortages(node, job);
  if (job->life.limits_in_flux) {
    restore_limits(node, job);
  }
}

}  // namespace

Status recover(Node& node) {
  TRY(node.homes.recover());
  TRY(recover_drain(node));
  measure_capacity(node);
  std::set<GroupId> groups;
  for (auto& stored : TRY(node.store.live_jobs())) {
    const auto job = std::make_shared<Job>();
    job->record = std::move(stored.record);
    job->life = TRY(decode_life(stored.life));
    node.jobs.add(job);
    if (job->life.origin.boot_id == node.instance.boot_id) {
      take_up(node, *job);
      // The last agent may have died between a write to the freezer and the store.
      apply_holds(node, job);
    } else if (job->phase() != Phase::kEnded) {
      carry_over_reboot(node, *job);
      if (job->phase() == Phase::kQueued) {
        save_eventually(node, *job);
        find_home(node, job, [&node](const Status& found) { node.log.warn_if(found); });
      }
    }
    if (job->group) {
      groups.insert(job->group->id());
    }
  }
  node.sampler->forget_all_but(groups);
  clear_abandoned_desks(node);

  // Innermost first, so that no job is told to end by its parent before it has been taken up.
  const auto jobs = node.jobs.all();
  std::for_each(jobs.rbegin(), jobs.rend(), [&](const JobPtr& job) { carry_on(node, job); });
  node.recovering = false;
  if (!jobs.empty()) {
    node.log.info(fmt::format("took up {} {}", jobs.size(), jobs.size() == 1 ? "job" : "jobs"));
  }
  return {};
}

}  // namespace bridle
