#include "agent/checkpoints/saving.h"

#include "agent/checkpoints/errands.h"
#include "agent/checkpoints/followers.h"
#include "agent/checkpoints/self_saving.h"
#include "agent/cluster/link.h"
#include "agent/jobs/deadlines.h"
#include "agent/jobs/delivery.h"
#include "agent/jobs/ending.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "agent/jobs/measure.h"
#include "agent/jobs/queue.h"
#include "agent/jobs/suspension.h"
#include "common/base/files.h"
#include "common/base/unit_text.h"
#include "enforce/cgroup/members.h"

namespace bridle {
namespace {

// CRIU thaws only the cgroup that it is given. So for a dump a suspended job's freeze moves down to its leaf,
// where CRIU puts it back afterwards.
void freeze_leaf(const Node& node, const Job& job, bool frozen) {
  node.log.warn_if(
      write_control(fmt::format("{}/cgroup.freeze", cgroup::kLeaf), frozen ? "1" : "0", job.group->fd()));
}

void keep_registrations(Job& job, const checkpoint::Outcome& outcome) {
  job.life.saved_registrations.clear();
  for (Registration registration : job.life.attempt.registrations) {
    const auto pids =
        std::ranges::find(outcome.processes, registration.process.pid, &checkpoint::PidPair::outer);
    if (registration.channel != Channel::kOption && pids != outcome.processes.end()) {
      registration.process = {.pid = pids->inner};
      job.life.saved_registrations.push_back(registration);
    }
  }
}

void after_dump(Node& node, const JobPtr& job, const checkpoint::Outcome& outcome) {
  Attempt& attempt = job->life.attempt;
  const Verdict verdict = attempt.saves.front();
  if (outcome.generation == 0) {
    const std::string_view harm =
        outcome.harmed ? "; CRIU had hold of the job then, and may have harmed it" : "";
    close_save(node, job,
               Failure(Error{outcome.error.value_or("").append(harm), outcome.is_nodes_fault ? EIO : 0}));
    return;
  }
  if (!outcome.notices.empty() && !std::exchange(job->was_warned_of_files, true)) {
    tell_owner(node, job, "checkpoint", outcome.notices.front());
  }
  keep_registrations(*job, outcome);
  note_image(node, *job, verdict, outcome);
  // It may have been cancelled meanwhile.
  if (verdict.action == Action::kVacate) {
    job->life.vacated = attempt.end_reason ? std::nullopt : std::optional(verdict);
    attempt.saves.resize(1);
    if (outcome.stays_frozen && job->life.vacated) {
      set_hold(node, job, Hold::kCluster, true);
    } else {
      attempt.kill_at = instant_now();
    }
  }
  close_save(node, job, {});
}

void dump_job(Node& node, const JobPtr& job) {
  if (job->freezer_on == true) {
    freeze_leaf(node, *job, true);
    node.log.warn_if(cgroup::set_frozen(*job->group, false));
    job->freezer_on = false;
  }
  job->has_tried_to_save = true;
  std::vector<JobRecord> records{job->record};
  for (const JobPtr& other : node.jobs.all()) {
    const Saving& saving = other->record.sharing.saving;
    if (other->is_active() && other->record.uid != job->record.uid && saving.by == SavedBy::kCriu &&
        saving.directory == job->record.sharing.saving.directory) {
      records.push_back(other->record);
    }
  }
  measure(node, std::move(records), false, [&node, job](const std::vector<JobRecord>& measured) {
    checkpoint::Order order = order_for(node, checkpoint::Task::kSave, *job);
    order.job.usage = measured.front().usage;
    const Verdict& verdict = job->life.attempt.saves.front();
    order.vacate = verdict.action == Action::kVacate;
    order.comes_back = order.vacate && verdict.comes_back;
    order.may_stay_frozen =
        order.vacate && verdict.hold == Hold::kCluster && job->life.terms && job->life.terms->stays_frozen;
    for (const JobRecord& other : std::span(measured).subspan(1)) {
      order.room_for_others = order.room_for_others + other.usage.memory.value_or(Bytes());
    }
    run_errand(node, job, order,
               [&node, job](const checkpoint::Outcome& outcome) { after_dump(node, job, outcome); });
  });
}

Status check_can_be_saved(const Job& job) {
  if (!job.record.sharing.saving.by) {
    return fail("it was not started with --checkpoint");
  }
  if (job.phase() != Phase::kRunning || !job.group || job.life.attempt.leader_gone) {
    return fail("it is not running");
  }
  if (has_hold(job, Hold::kParent)) {
    return fail("the job that it runs inside is suspended");
  }
  if (job.record.sharing.saving.by == SavedBy::kCriu && !job.nested.empty()) {
    return fail("job {} runs inside it; try again when that has ended", job.nested.begin()->text);
  }
  return job.namespaces ? Status() : fail("the namespaces of its caller went away while the agent was down");
}

void begin_save(Node& node, const JobPtr& job) {
  job->watches.save = {};
  if (const Status possible = check_can_be_saved(*job); !possible) {
    close_save(node, job, possible);
    return;
  }
  save_eventually(node, *job);
  if (job->record.sharing.saving.by == SavedBy::kCriu) {
    dump_job(node, job);
  } else {
    ask_to_save_itself(node, job);
  }
}

// Frozen, it uses no more of its time and loses none of its work.
void try_again_later(Node& node, const JobPtr& job) {
  constexpr int kMostDoublings = 6;
  job->failed_saves = has_hold(*job, Hold::kCheckpoint) ? job->failed_saves : 1;
  job->watches.save_retry =
      node.loop.after(std::chrono::seconds(1 << std::min(job->failed_saves, kMostDoublings)),
                      while_alive(job, [&node](const JobPtr& due) {
                        due->watches.save_retry = {};
                        review_deadlines(node, due);
                      }));
  carry_out(node, {.job = job->record.id,
                   .action = Action::kSuspend,
                   .rule = "checkpoint",
                   .message = "it has reached its limit, and a fault of the node keeps it from being saved",
                   .hold = Hold::kCheckpoint,
                   .lifts = "the save is tried again until it succeeds, or until `bridle kill`"});
}

void fall_back(Node& node, const JobPtr& job, Verdict verdict, const Error& cause) {
  const std::string message = "it could not be checkpointed: " + cause.message;
  const bool is_at_limit = verdict.action == Action::kVacate && verdict.fallback == Action::kEnd &&
                           (verdict.reason == EndReason::kWallTime || verdict.reason == EndReason::kCpuTime);
  const bool tries_again =
      is_at_limit && cause.code == EIO && job->phase() == Phase::kRunning && !job->life.origin.guest;
  // Whoever has asked for it gets the answer, and an end is explained anyway.
  if (verdict.rule != "request" && (tries_again || !is_at_limit) && job->phase() == Phase::kRunning &&
      !job->life.attempt.leader_gone && job->failed_saves++ == 0) {
    tell_owner(node, job, "checkpoint", message);
  } else {
    note(node, *job, {.action = "notice", .rule = "checkpoint", .message = message});
  }
  if (tries_again) {
    try_again_later(node, job);
    return;
  }
  verdict.notify |= is_at_limit;
  if (verdict.action == Action::kVacate && verdict.fallback != Action::kNotice) {
    if (verdict.hold == Hold::kPreemption) {
      job->life.attempt.preemption.reset();
    }
    verdict.action = verdict.fallback;
    verdict.message += ", and it could not be checkpointed: " + cause.message;
    carry_out(node, verdict);
  }
}

}  // namespace

void save_job(Node& node, const JobPtr& job, const Verdict& verdict) {
  auto& saves = job->life.attempt.saves;
  if (is_left_frozen(*job) && verdict.action == Action::kVacate) {
    let_go_of_frozen(node, job);
  }
  if (is_vacating(*job) || job->life.vacated) {
    return;
  }
  // At most one waits its turn. For a job that is still starting, that comes when it runs.
  saves.resize(std::min<size_t>(saves.size(), 1));
  saves.push_back(verdict);
  if (saves.size() == 1 && job->phase() != Phase::kStarting) {
    begin_save(node, job);
  }
}

void let_go_of_frozen(Node& node, const JobPtr& job) {
  job->life.attempt.kill_at = instant_now();
  stop_job(node, job);
}

void thaw_frozen(Node& node, const JobPtr& job) {
  signal_follower(node, job->life.position, checkpoint::kRetakeImages);
  job->life.vacated.reset();
  note(node, *job,
       {.action = "resume",
        .rule = "migration",
        .message = "it was still frozen on its first node, and runs on"});
  set_hold(node, job, Hold::kCluster, false);
  holds_changed(node, job);
}

void keep_saving(Node& node, const JobPtr& job) {
  const auto every = job->record.sharing.saving.every;
  if (!every || job->phase() != Phase::kRunning || !job->life.attempt.saves.empty()) {
    return;
  }
  // From the image's time, so that restarts of the agent do not put it off for ever.
  const Duration running = wall_time(*job, instant_now());
  const Duration since =
      job->record.image ? std::min(time_now() - job->record.image->time, running) : running;
  job->watches.save = node.loop.after(
      *every - std::max(since, Duration(0)) % *every, while_alive(job, [&node, every](const JobPtr& due) {
        if (is_set_aside(*due)) {
          keep_saving(node, due);
        } else {
          carry_out(node, {.job = due->record.id,
                           .action = Action::kCheckpoint,
                           .rule = "checkpoint-every",
                           .message = fmt::format("it is saved every {}", format_duration(*every))});
        }
      }));
}

void take_up_saves(Node& node, const JobPtr& job) {
  if (job->life.attempt.saves.empty()) {
    keep_saving(node, job);
  } else if (!is_being_dumped(*job) ||
             !rejoin_errand(node, job, [&node, job](const checkpoint::Outcome& outcome) {
               after_dump(node, job, outcome);
             })) {
    begin_save(node, job);
  }
}

void note_image(Node& node, Job& job, Verdict verdict, const checkpoint::Outcome& outcome) {
  job.record.image = {outcome.generation, outcome.time, outcome.size};
  // It is for a job that could not be saved.
  verdict.advice.reset();
  verdict.evidence.push_back(fact("generation", outcome.generation));
  if (job.record.sharing.saving.by == SavedBy::kCriu) {
    verdict.evidence.push_back(fact("image_bytes", outcome.size));
    verdict.evidence.push_back(fact("pause_seconds", outcome.pause));
    verdict.evidence.push_back(fact("pre_dumps", int64_t{outcome.pre_dumped ? 1 : 0}));
  }
  note_verdict(node, job, verdict);
}

void close_save(Node& node, const JobPtr& job, const Status& saved) {
  Attempt& attempt = job->life.attempt;
  const bool was_dumped = is_being_dumped(*job) && job->group;
  std::vector<Verdict> saves = std::exchange(attempt.saves, {});
  job->watches.save = {};
  apply_holds(node, job);
  if (was_dumped) {
    freeze_leaf(node, *job, false);
  }
  if (saved) {
    job->failed_saves = 0;
  } else {
    fall_back(node, job, saves.front(), saved.error());
  }
  save_eventually(node, *job);
  if (attempt.kill_at && job->phase() == Phase::kRunning) {
    stop_job(node, job);
  } else if (job->is_active() && (attempt.leader_gone || !job->leader)) {
    on_leader_exit(node, job);
  }
  if (saves.size() > 1) {
    save_job(node, job, saves.back());
    return;
  }
  tell_awaiting_save(*job, saved);
  if (is_left_frozen(*job)) {
    report_soon(node, *job);
  }
  keep_saving(node, job);
  review_deadlines(node, job);
}

void await_save(Job& job, SaveWaiter waiter) {
  std::erase_if(job.awaiting_save, [](const SaveWaiter& other) { return other.owner.expired(); });
  job.awaiting_save.push_back(std::move(waiter));
}

void tell_awaiting_save(Job& job, const Status& saved) {
  for (const SaveWaiter& waiter : std::exchange(job.awaiting_save, {})) {
    if (!waiter.owner.expired()) {
      waiter.tell(saved);
    }
  }
}

}  // namespace bridle
