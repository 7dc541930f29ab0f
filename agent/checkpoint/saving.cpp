#include "agent/checkpoint/saving.h"

#include <algorithm>

#include "agent/checkpoint/joint_saves.h"
#include "agent/checkpoint/operations.h"
#include "agent/checkpoint/self_saving.h"
#include "agent/launch/side_cgroups.h"
#include "agent/launch/virtual_node.h"
#include "agent/lifecycle/deadlines.h"
#include "agent/lifecycle/delivery.h"
#include "agent/lifecycle/ending.h"
#include "agent/lifecycle/suspension.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "enforce/cgroup/members.h"
#include "enforce/policy/totals.h"

namespace bridle::agent {
namespace {

void keep_registrations(Job& job, const checkpoint::Outcome& outcome) {
  job.runtime.saved_registrations.clear();
  for (Registration registration : job.runtime.attempt.registrations) {
    const auto pids =
        std::ranges::find(outcome.processes, registration.process.pid, &checkpoint::PidPair::outer);
    if (registration.channel != Channel::kOption && pids != outcome.processes.end()) {
      registration.process = {.pid = pids->inner};
      job.runtime.saved_registrations.push_back(registration);
    }
  }
}

void after_dump(Checkpoints& checkpoints, const JobPtr& job, const checkpoint::Outcome& outcome) {
  Attempt& attempt = job->runtime.attempt;
  const Verdict verdict = attempt.saves.front();
  if (outcome.generation > 0 && !outcome.notices.empty() &&
      !std::exchange(job->saving.was_warned_of_files, true)) {
    tell_owner(checkpoints.lifecycle, job, Rule::kCheckpoint, outcome.notices.front());
  }
  if (is_virtual_node(*job)) {
    end_joint_dump(checkpoints, job, outcome);
    return;
  }
  if (outcome.generation == 0) {
    const std::string_view harm =
        outcome.harmed ? "; CRIU had hold of the job then, and may have harmed it" : "";
    close_save(checkpoints, job,
               Failure(Error{outcome.error.value_or("").append(harm), outcome.is_nodes_fault ? EIO : 0}));
    return;
  }
  attempt.tracked_generation = outcome.is_tracked ? outcome.generation : 0;
  keep_registrations(*job, outcome);
  note_image(checkpoints.core, *job, verdict, outcome);
  // It may have been cancelled meanwhile.
  if (verdict.action == Action::kVacate) {
    job->runtime.vacated = attempt.end_reason ? std::nullopt : std::optional(verdict);
    attempt.saves.resize(1);
    if (outcome.stays_frozen && job->runtime.vacated) {
      set_suspended(checkpoints.core, job, SuspendReason::kCluster, true);
    } else {
      attempt.kill_at = instant_now();
    }
  }
  close_save(checkpoints, job, {});
}

void dump_job(Checkpoints& checkpoints, const JobPtr& job) {
  if (job->freezer_on == true) {
    freeze_leaf(checkpoints.core, *job, true);
    checkpoints.core.log.warn_if(cgroup::set_frozen(*job->group, false));
    job->freezer_on = false;
  }
  job->saving.was_tried = true;
  std::vector<JobRecord> records{job->record};
  for (const JobPtr& other : checkpoints.core.jobs.unqueued()) {
    const Saving& saving = other->record.sharing.saving;
    if (other->is_active() && other->record.uid != job->record.uid && saving.by == SavedBy::kCriu &&
        saving.directory == job->record.sharing.saving.directory) {
      records.push_back(other->record);
    }
  }
  measure(checkpoints.lifecycle.accounting, std::move(records), false,
          [&checkpoints, job](const std::vector<JobRecord>& measured) {
            checkpoint::Order order = order_for(checkpoints.core, checkpoint::Task::kSave, *job);
            order.job.usage = measured.front().usage;
            order.images_limit =
                totals_for(checkpoints.core.settings.ceilings, job->runtime.origin.identity).images;
            const Verdict& verdict = job->runtime.attempt.saves.front();
            order.vacate = verdict.action == Action::kVacate;
            order.is_live =
                checkpoints.core.settings.checkpoint.live && !is_set_aside(*job) &&
                !job->runtime.origin.guest &&
                (is_virtual_node(*job) ? job->runtime.desired->joint->is_live : allows_live_copy(verdict));
            // Even a dump that fails may clear the kernel's marks.
            const int64_t tracked = std::exchange(job->runtime.attempt.tracked_generation, 0);
            order.is_tracked = tracked > 0 && tracked == order.generation;
            order.comes_back = order.vacate && verdict.comes_back;
            order.may_stay_frozen = order.vacate && verdict.suspend_reason == SuspendReason::kCluster &&
                                    job->runtime.desired && job->runtime.desired->stays_frozen;
            for (const JobRecord& other : std::span(measured).subspan(1)) {
              order.room_for_others = order.room_for_others + other.usage.memory.value_or(Bytes());
            }
            run_operation(checkpoints, job, order, [&checkpoints, job](const checkpoint::Outcome& outcome) {
              after_dump(checkpoints, job, outcome);
            });
          });
}

// They have come in from outside, and so are in no image. Returns whether some have yet to go.
bool end_visiting_steps(Lifecycle& lifecycle, const Job& job) {
  constexpr Duration kGrace = std::chrono::seconds(1);
  constexpr Duration kPatience = std::chrono::seconds(10);
  const std::vector<JobPtr> nested = lifecycle.core.jobs.nested_in(job);
  if (!std::ranges::all_of(nested, [](const JobPtr& inner) { return is_step(*inner); })) {
    return false;
  }
  bool some_remain = false;
  for (const JobPtr& step : nested) {
    const auto kill_at = step->runtime.attempt.kill_at;
    some_remain |= !kill_at || instant_now() < *kill_at + kPatience;
    if (!kill_at) {
      carry_out(lifecycle, {.job = step->record.id,
                            .action = Action::kEnd,
                            .rule = Rule::kParent,
                            .message = fmt::format("job {} is being vacated", job.record.public_id().text),
                            .reason = EndReason::kCancelled,
                            .grace = kGrace});
    }
  }
  return some_remain;
}

Status check_can_be_saved(const Core& core, const Job& job) {
  if (!job.record.sharing.saving.by) {
    return fail("it was not started with --checkpoint");
  }
  if (job.phase() != Phase::kRunning || !job.group || job.runtime.attempt.leader_gone) {
    return fail("it is not running");
  }
  if (is_spread(job) && job.runtime.desired->phase == DesiredPhase::kPrepare) {
    return fail("it has yet to start on all its nodes");
  }
  // An earlier agent had told of its progress, and so the other nodes may have gone on.
  if (is_virtual_node(job) && job.runtime.desired->joint->stage > JointStage::kHold) {
    return Failure(Error{"it was interrupted", EINTR});
  }
  if (is_suspended_for(job, SuspendReason::kParent)) {
    return fail("the job that it runs inside is suspended");
  }
  if (job.record.sharing.saving.by == SavedBy::kCriu && !job.nested.empty()) {
    const JobPtr inner = core.jobs.nested_in(job).front();
    return is_step(*inner)
               ? fail("an `exec` or a login is in it, running {}, and only a vacate would end that",
                      quote(shell_words(inner->record.command)))
               : fail("job {} runs inside it; try again when that has ended", inner->record.id.text);
  }
  return job.namespaces ? Status() : fail("the namespaces of its caller went away while the agent was down");
}

// Frozen, it uses no more of its time and loses none of its work.
void try_again_later(Lifecycle& lifecycle, const JobPtr& job) {
  constexpr int kMostDoublings = 6;
  job->saving.failures = is_suspended_for(*job, SuspendReason::kCheckpoint) ? job->saving.failures : 1;
  job->watches.save_retry =
      lifecycle.core.loop.after(std::chrono::seconds(1 << std::min(job->saving.failures, kMostDoublings)),
                                while_alive(job, [&lifecycle](const JobPtr& due) {
                                  due->watches.save_retry = {};
                                  review_deadlines(lifecycle, due);
                                }));
  carry_out(lifecycle,
            {.job = job->record.id,
             .action = Action::kSuspend,
             .rule = Rule::kCheckpoint,
             .message = "it has reached its limit, and a fault of the node keeps it from being saved",
             .suspend_reason = SuspendReason::kCheckpoint,
             .lifts = "the save is tried again until it succeeds, or until `bridle kill`"});
}

}  // namespace

void freeze_leaf(const Core& core, const Job& job, bool frozen) {
  core.log.warn_if(
      write_control(fmt::format("{}/cgroup.freeze", cgroup::kLeaf), frozen ? "1" : "0", job.group->fd()));
}

// These come when time or memory has run out, and copying in rounds takes more of both.
bool allows_live_copy(const Verdict& verdict) {
  constexpr std::array kUrgent{Rule::kWallTime, Rule::kCpuTime, Rule::kStopAt, Rule::kShutdown,
                               Rule::kMemoryPressure};
  return std::ranges::count(kUrgent, verdict.rule) == 0;
}

void begin_save(Checkpoints& checkpoints, const JobPtr& job) {
  job->watches.save = {};
  if (is_being_dumped(*job) && job->runtime.attempt.saves.front().action == Action::kVacate &&
      end_visiting_steps(checkpoints.lifecycle, *job)) {
    constexpr Duration kLookInterval = std::chrono::milliseconds(20);
    job->watches.save = checkpoints.core.loop.after(
        kLookInterval, while_alive(job, [&checkpoints](const JobPtr& due) { begin_save(checkpoints, due); }));
    return;
  }
  if (const Status possible = check_can_be_saved(checkpoints.core, *job); !possible) {
    is_virtual_node(*job)
        ? end_joint_dump(checkpoints, job,
                         {.error = possible.error().message, .may_pass = possible.error().code == EINTR})
        : close_save(checkpoints, job, possible);
    return;
  }
  save_eventually(checkpoints.core, *job);
  if (job->record.sharing.saving.by == SavedBy::kCriu) {
    dump_job(checkpoints, job);
  } else {
    ask_to_save_itself(checkpoints, job);
  }
}

void fall_back(Lifecycle& lifecycle, const JobPtr& job, Verdict verdict, const Error& cause) {
  const std::string message = "it could not be checkpointed: " + cause.message;
  const std::vector evidence{fact(kFailedSave, int64_t{1})};
  ++lifecycle.core.counts.failed_saves;
  const bool is_at_limit = verdict.action == Action::kVacate && verdict.fallback == Action::kEnd &&
                           (verdict.reason == EndReason::kWallTime || verdict.reason == EndReason::kCpuTime);
  const bool tries_again =
      is_at_limit && cause.code == EIO && job->phase() == Phase::kRunning && !job->runtime.origin.guest;
  // Whoever has asked for it gets the answer, and an end is explained anyway.
  if (verdict.rule != Rule::kRequest && (tries_again || !is_at_limit) && job->phase() == Phase::kRunning &&
      job->runtime.origin.runs_command && !job->runtime.attempt.leader_gone && job->saving.failures++ == 0) {
    tell_owner(lifecycle, job, Rule::kCheckpoint, message, evidence);
  } else {
    note(lifecycle.core, *job,
         {.action = EventKind::kNotice, .rule = Rule::kCheckpoint, .message = message, .evidence = evidence});
  }
  if (tries_again) {
    try_again_later(lifecycle, job);
    return;
  }
  verdict.notify |= is_at_limit && job->runtime.origin.runs_command;
  if (verdict.action == Action::kVacate && verdict.fallback != Action::kNotice) {
    if (verdict.suspend_reason == SuspendReason::kPreemption) {
      job->runtime.attempt.preemption.reset();
    }
    verdict.action = verdict.fallback;
    verdict.message += ", and it could not be checkpointed: " + cause.message;
    carry_out(lifecycle, verdict);
  }
}

void save_job(Checkpoints& checkpoints, const JobPtr& job, const Verdict& verdict) {
  if (is_virtual_node(*job)) {
    wish_for_save(checkpoints, job, verdict);
    return;
  }
  auto& saves = job->runtime.attempt.saves;
  if (is_left_frozen(*job) && verdict.action == Action::kVacate) {
    let_go_of_frozen(checkpoints.lifecycle, job);
  }
  if (is_vacating(*job) || job->runtime.vacated) {
    return;
  }
  // At most one waits its turn. For a job that is still starting, that comes when it runs.
  saves.resize(std::min<size_t>(saves.size(), 1));
  saves.push_back(verdict);
  if (saves.size() == 1 && job->phase() != Phase::kStarting) {
    begin_save(checkpoints, job);
  }
}

void let_go_of_frozen(Lifecycle& lifecycle, const JobPtr& job) {
  job->runtime.attempt.kill_at = instant_now();
  stop_job(lifecycle, job);
}

void thaw_frozen(Lifecycle& lifecycle, const JobPtr& job) {
  signal_follower(lifecycle.core, job->runtime.position, checkpoint::kRetakeImages);
  job->runtime.vacated.reset();
  note(lifecycle.core, *job,
       {.action = EventKind::kResume,
        .rule = Rule::kMigration,
        .message = "it was still frozen on its first node, and runs on"});
  set_suspended(lifecycle.core, job, SuspendReason::kCluster, false);
  suspension_changed(lifecycle, job);
}

void keep_saving(Lifecycle& lifecycle, const JobPtr& job) {
  const auto every = job->record.sharing.saving.every;
  // The first virtual node keeps the time for all.
  if (!every || job->phase() != Phase::kRunning || !job->runtime.attempt.saves.empty() ||
      (is_virtual_node(*job) && index_of_node(lifecycle.core.settings.cluster, *job->runtime.desired) > 0)) {
    return;
  }
  // From the image's time, so that restarts of the agent do not put it off for ever.
  const Duration running = wall_time(*job, instant_now());
  const Duration since =
      job->record.image ? std::min(time_now() - job->record.image->time, running) : running;
  job->watches.save = lifecycle.core.loop.after(
      *every - std::max(since, Duration(0)) % *every,
      while_alive(job, [&lifecycle, every](const JobPtr& due) {
        if (is_set_aside(*due)) {
          keep_saving(lifecycle, due);
        } else {
          carry_out(lifecycle, {.job = due->record.id,
                                .action = Action::kCheckpoint,
                                .rule = Rule::kCheckpointEvery,
                                .message = fmt::format("it is saved every {}", format_duration(*every))});
        }
      }));
}

void take_up_saves(Checkpoints& checkpoints, const JobPtr& job) {
  if (job->runtime.attempt.saves.empty()) {
    keep_saving(checkpoints.lifecycle, job);
    follow_joint_order(checkpoints, job);
  } else if (!is_being_dumped(*job) ||
             !rejoin_operation(checkpoints.core, job,
                               [&checkpoints, job](const checkpoint::Outcome& outcome) {
                                 after_dump(checkpoints, job, outcome);
                               })) {
    begin_save(checkpoints, job);
  }
}

void note_image(Core& core, Job& job, Verdict verdict, const checkpoint::Outcome& outcome) {
  job.record.image = {outcome.generation, outcome.time, outcome.size};
  // It is for a job that could not be saved.
  verdict.advice.reset();
  verdict.evidence.push_back(fact("generation", outcome.generation));
  if (job.record.sharing.saving.by == SavedBy::kCriu) {
    verdict.evidence.push_back(fact("image_bytes", outcome.size));
    verdict.evidence.push_back(fact("written_bytes", outcome.written));
    verdict.evidence.push_back(fact("pause_seconds", outcome.pause));
    verdict.evidence.push_back(fact("pre_dumps", outcome.pre_dumps));
  }
  note_verdict(core, job, verdict);
}

void close_save(Checkpoints& checkpoints, const JobPtr& job, const Status& saved) {
  Attempt& attempt = job->runtime.attempt;
  const bool was_dumped = is_being_dumped(*job) && job->group;
  std::vector<Verdict> saves = std::exchange(attempt.saves, {});
  job->watches.save = {};
  apply_suspension(checkpoints.core, job);
  if (was_dumped) {
    freeze_leaf(checkpoints.core, *job, false);
  }
  if (saved) {
    job->saving.failures = 0;
  } else {
    fall_back(checkpoints.lifecycle, job, saves.front(), saved.error());
  }
  save_eventually(checkpoints.core, *job);
  if (attempt.kill_at && job->phase() == Phase::kRunning) {
    stop_job(checkpoints.lifecycle, job);
  } else if (job->is_active() && job->runtime.origin.runs_command && (attempt.leader_gone || !job->leader)) {
    on_leader_exit(checkpoints.lifecycle, job);
  }
  if (saves.size() > 1) {
    save_job(checkpoints, job, saves.back());
    return;
  }
  tell_awaiting_save(*job, saved);
  if (is_left_frozen(*job)) {
    checkpoints.core.job_changed.notify(*job);
  }
  keep_saving(checkpoints.lifecycle, job);
  review_deadlines(checkpoints.lifecycle, job);
}

void await_save(Job& job, SaveWaiter waiter) {
  std::erase_if(job.saving.waiters, [](const SaveWaiter& other) { return other.owner.expired(); });
  job.saving.waiters.push_back(std::move(waiter));
}

void tell_awaiting_save(Job& job, const Status& saved) {
  for (const SaveWaiter& waiter : std::exchange(job.saving.waiters, {})) {
    if (!waiter.owner.expired()) {
      waiter.tell(saved);
    }
  }
}

}  // namespace bridle::agent
