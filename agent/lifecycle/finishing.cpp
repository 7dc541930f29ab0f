#include "agent/lifecycle/finishing.h"

#include <sys/wait.h>

#include "agent/accounting/history.h"
#include "agent/launch/hooks.h"
#include "agent/launch/side_cgroups.h"
#include "agent/lifecycle/delivery.h"
#include "agent/lifecycle/ending.h"
#include "agent/lifecycle/strays.h"
#include "common/model/attempts.h"
#include "common/text/unit_text.h"

namespace bridle::agent {
namespace {

constexpr auto kRetryInterval = std::chrono::seconds(1);

struct LastLook {
  std::vector<pid_t> strays;  // if there were any, the job is not over
  Usage usage;
  std::optional<LeaderExit> leader_exit;
};

LastLook take_last_look(const Accounting& accounting, const std::shared_ptr<const cgroup::Group>& group,
                        Usage usage, bool sampled) {
  LastLook look{.usage = std::move(usage)};
  if (!group) {
    return look;
  }
  if (accounting.sampler->had_strays(group->id())) {
    look.strays = return_strays(accounting.core,
                                accounting.sampler->find_strays().value_or(std::vector<Stray>()), *group);
  }
  if (look.strays.empty()) {
    const auto measurement = accounting.sampler->finish(group->id());
    combine_usage(*group, measurement && sampled ? std::optional(measurement->usage) : std::nullopt,
                  look.usage);
    look.leader_exit = measurement ? measurement->leader_exit : std::nullopt;
  }
  return look;
}

void take_exit_status(Job& job, const LeaderExit& exit) {
  if (WIFSIGNALED(exit.wait_status)) {
    job.record.signal = WTERMSIG(exit.wait_status);
  } else {
    job.record.exit_code = WEXITSTATUS(exit.wait_status);
  }
  // The kernel's time is right even if the agent was away.
  if (exit.time) {
    job.runtime.attempt.leader_gone = exit.time;
  }
}

EndReason reason_for_end(const Job& job) {
  return job.runtime.attempt.end_reason.value_or(job.record.signal ? EndReason::kSignaled
                                                                   : EndReason::kExited);
}

Time time_of_end(const Job& job) {
  const auto& gone = job.runtime.attempt.leader_gone;
  return std::max(time_now() - (gone ? instant_now() - *gone : Duration(0)),
                  job.record.started_at.value_or(job.record.submitted_at));
}

std::string how_it_finished(const Job& job) {
  const JobRecord& record = job.record;
  std::string text = "its first process's exit status is unknown";
  if (!record.started_at) {
    text = "it never started";
  } else if (!job.runtime.origin.runs_command) {
    text = "its allocation was released";
  } else if (record.signal) {
    text = fmt::format("its first process was ended by {}", format_signal(*record.signal));
  } else if (record.exit_code) {
    text = fmt::format("its first process exited with status {}", *record.exit_code);
  }
  if (const auto& victim = record.usage.sampled.oom_victim) {
    text += fmt::format("; the kernel had killed {} (pid {}) for memory", victim->name, victim->pid);
  }
  return text;
}

// A job that runs its command again has its limits afresh. One that goes on from an image does not.
void wait_to_run_again(Lifecycle& lifecycle, const JobPtr& job) {
  JobRecord& record = job->record;
  const auto& vacated = job->runtime.vacated;
  // A drain or a shutdown gave its room to no other job.
  const auto reason = job->runtime.attempt.end_reason;
  job->runtime.displaced = vacated ? vacated->suspend_reason != SuspendReason::kDrain
                                   : reason != EndReason::kDrained && reason != EndReason::kNodeFailure;
  job->runtime.earlier_runs = record.usage;
  job->runtime.attempt = {};
  job->runtime.was_queued = true;
  if (!vacated) {
    record.uncharged = {record.usage.cpu.value_or(Duration(0)), record.usage.wall.value_or(Duration(0))};
    record.restarts += record.image ? 0 : 1;
  }
  transition(lifecycle, job, Trigger::kGivenUp);
}

// What it did with memory that never arrived, or was damaged, counts for nothing.
void judge_paging(Core& core, Job& job) {
  const auto fault = job.record.image ? paging_fault(core, job.runtime.position) : std::nullopt;
  if (fault && !job.runtime.attempt.end_reason && !job.runtime.vacated) {
    job.runtime.vacated = {
        .job = job.record.id,
        .action = Action::kVacate,
        .rule = Rule::kMigration,
        .message = "it had gone on before all its memory had arrived, and goes back to its image: " + *fault};
    note_verdict(core, job, *job.runtime.vacated);
  }
}

void close_run(Lifecycle& lifecycle, const JobPtr& job, LastLook look) {
  if (const auto status = job->runtime.attempt.wait_status; status && !look.leader_exit) {
    look.leader_exit = {.wait_status = *status};
  }
  if (look.leader_exit) {
    take_exit_status(*job, *look.leader_exit);
  }
  read_clock(*job, look.usage);
  job->record.usage = with_earlier_runs(look.usage, job->runtime.earlier_runs);
  job->record.announced_stop.reset();
  job->record.throttled_cpus.reset();
  lifecycle.checkpointer->judge_exit(job, [&lifecycle, job] {
    const auto& vacated = job->runtime.vacated;
    close_attempt(job->record, time_of_end(*job),
                  vacated ? std::nullopt : std::optional(reason_for_end(*job)));
    // Where a cluster's job goes on is for the controller to say.
    job->record.comes_back = vacated && vacated->comes_back && !job->runtime.desired;
    job->runtime.attempt.requeue &= !job->runtime.desired;
    if (vacated || job->runtime.attempt.requeue) {
      job->record.exit_code = job->record.signal = std::nullopt;
    }
    if (job->record.comes_back || job->runtime.attempt.requeue) {
      wait_to_run_again(lifecycle, job);
    } else {
      conclude(lifecycle, job);
    }
  });
}

void settle(Core& core, Job& job) {
  job.settled = true;
  core.job_changed.notify(job);
  continue_foreground(job);
  notify_observers(job);
}

Status retire(Core& core, const Job& job) {
  return core.store.batch([&]() -> Status {
    TRY(is_detached(job) && job.record.state == JobState::kEnded
            ? core.store.keep_for_rerun(job.record, encode(job.runtime))
            : Status());
    return core.store.retire(job.record.id);
  });
}

// Then its files must stay as it left them.
bool goes_on_elsewhere(const Job& job) {
  const JobRecord& record = job.record;
  const auto& desired = job.runtime.desired;
  return desired && record.reason == EndReason::kNodeFailure &&
         (!record.started_at ||
          record.sharing.outlasts_its_node(record.image || desired->image_generation > 0));
}

void clear_away(Lifecycle& lifecycle, const JobPtr& job) {
  lifecycle.core.workers.run(
      [&lifecycle, position = job->runtime.position, group = job->group, init = job->init.get()] {
        kill_and_reap(init);
        return dismantle(lifecycle.core, *lifecycle.accounting.sampler, position, group);
      },
      [&lifecycle, job](const Status& removed) {
        const Status retired = removed.and_then([&] { return retire(lifecycle.core, *job); });
        if (retired) {
          release(lifecycle, job);
          return;
        }
        if (!job->settled) {
          lifecycle.core.log.warn(retired.error().message);
        }
        settle(lifecycle.core, *job);
        retry_phase(lifecycle, job);
      });
}

void store_and_clear_away(Lifecycle& lifecycle, const JobPtr& job) {
  if (job->unsaved && !save(lifecycle.core, *job)) {
    settle(lifecycle.core, *job);
    retry_phase(lifecycle, job);
    return;
  }
  if (job->leader) {
    reap(job->leader.get());
  }
  clear_away(lifecycle, job);
}

}  // namespace

void enter_finishing(Lifecycle& lifecycle, const JobPtr& job) {
  lifecycle.core.jobs.end_turn(job->record.uid);
  job->watches = {};
  lifecycle.core.workers.run(
      [&lifecycle, group = job->group,
       usage = Usage{.leftover_processes = job->record.usage.leftover_processes},
       sampled = !job->runtime.sampling_has_gap, position = job->runtime.position,
       is_followed = job->record.sharing.saving.by.has_value()] {
        if (is_followed) {
          stop_follower(lifecycle.core, position);
        }
        return take_last_look(lifecycle.accounting, group, usage, sampled);
      },
      [&lifecycle, job](const LastLook& look) {
        if (!look.strays.empty()) {
          note_strays(lifecycle, *job, look.strays);
          job->runtime.attempt.kill_at = instant_now();
          transition(lifecycle, job, Trigger::kKill);
          return;
        }
        judge_paging(lifecycle.core, *job);
        run_epilog(lifecycle.launcher, job, [&lifecycle, job, look] { close_run(lifecycle, job, look); });
      });
}

void finalise_record(Core& core, Job& job) {
  JobRecord& record = job.record;
  record.reason = reason_for_end(job);
  record.ended_at = time_of_end(job);
  close_attempt(record, std::nullopt, record.reason);
  close_history(record);
  ++core.counts.ended[*record.reason];
  note(core, job,
       {.action = EventKind::kFinish,
        .rule = spelt_like<Rule>(*record.reason),
        .message = how_it_finished(job)});
}

void conclude(Lifecycle& lifecycle, const JobPtr& job) {
  job->record.comes_back = false;
  if (job->runtime.vacated) {
    job->record.pid.reset();
  } else {
    finalise_record(lifecycle.core, *job);
  }
  transition(lifecycle, job, Trigger::kConcluded);
}

// Until the record is stored, the zombie, the cgroups and the sampler stay as they are: a successor could
// work it out from them again.
void enter_ended(Lifecycle& lifecycle, const JobPtr& job) {
  job->watches = {};
  lifecycle.room_changed.notify();
  lifecycle.checkpointer->retire_images(job, [&lifecycle, job] {
    const auto go_on = [&lifecycle, job] { store_and_clear_away(lifecycle, job); };
    goes_on_elsewhere(*job) ? go_on() : deliver_ending(lifecycle, job, go_on);
  });
}

void release(Lifecycle& lifecycle, const JobPtr& job) {
  job->watches = {};
  lifecycle.core.jobs.remove(*job);
  job->parent_cgroup = nullptr;
  lifecycle.launcher.parent_cgroups.release_unused_soon();
  lifecycle.room_changed.notify();
  settle(lifecycle.core, *job);
  if (const JobPtr parent = lifecycle.core.jobs.parent_of(*job);
      parent && parent->phase() != Phase::kRunning) {
    look_at_ending(lifecycle, parent);
  }
}

void retry_phase(Lifecycle& lifecycle, const JobPtr& job) {
  job->watches.retry = lifecycle.core.loop.after(
      kRetryInterval, while_alive(job, [&lifecycle](const JobPtr& due) { enter_phase(lifecycle, due); }));
}

}  // namespace bridle::agent
