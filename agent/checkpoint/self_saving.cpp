#include "agent/checkpoint/self_saving.h"

#include <algorithm>
#include <csignal>

#include "agent/checkpoint/operations.h"
#include "agent/checkpoint/saving.h"
#include "agent/lifecycle/ending.h"
#include "agent/lifecycle/suspension.h"
#include "common/text/unit_text.h"
#include "common/util/files.h"
#include "common/util/pidfd.h"
#include "enforce/cgroup/members.h"

namespace bridle::agent {
namespace {

// One that has blocked it may be waiting for it.
bool takes_signal(pid_t pid, int signal) {
  const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  const auto has_bit = [&](std::string_view mask) {
    return (to_number(trim(keyed_text(status, mask).value_or("")), 16).value_or(0) >> (signal - 1) & 1) != 0;
  };
  return has_bit("SigCgt:") || has_bit("SigBlk:");
}

// To the first process if it takes the signal, and otherwise to all that do: a script would die of it.
Status signal_savers(const cgroup::Group& group, pid_t leader, int signal) {
  const auto members = [&] { return cgroup::processes(group, cgroup::Reach::kOwnProcesses); };
  bool sent = false;
  for (const pid_t pid : takes_signal(leader, signal) ? std::vector{leader} : members()) {
    const auto process = open_pidfd(pid);
    if (process && takes_signal(pid, signal) && std::ranges::count(members(), pid) > 0) {
      sent |= signal_process(process->get(), signal).has_value();
    }
  }
  return sent ? Status()
              : fail(
                    "none of its processes handles {}; use --checkpoint criu for a program that cannot save "
                    "itself",
                    format_signal(signal));
}

void await_own_exit(Checkpoints& checkpoints, const JobPtr& job) {
  const Verdict& verdict = job->runtime.attempt.saves.front();
  const Duration grace =
      std::min(job->record.limits.grace.value_or(Duration(0)), verdict.grace.value_or(Duration::max()));
  job->watches.save = checkpoints.core.loop.after(
      grace, while_alive(job, [&checkpoints, grace](const JobPtr& slow) {
        if (!slow->runtime.attempt.leader_gone) {
          close_save(checkpoints, slow,
                     fail("it did not exit within {} of SIGTSTP; to give it longer, raise --grace",
                          format_duration(grace)));
        }
      }));
}

void note_unrecorded_save(Core& core, Job& job, const checkpoint::Outcome& outcome) {
  note(core, job,
       {.action = EventKind::kNotice,
        .rule = Rule::kCheckpoint,
        .message = "its own checkpoint could not be recorded: " + outcome.error.value_or("")});
}

}  // namespace

void ask_to_save_itself(Checkpoints& checkpoints, const JobPtr& job) {
  const bool vacate = job->runtime.attempt.saves.front().action == Action::kVacate;
  if (!vacate && is_set_aside(*job)) {
    close_save(checkpoints, job, fail("it is suspended, so it cannot save itself"));
    return;
  }
  apply_suspension(checkpoints.core, job);
  checkpoints.core.workers.run([group = job->group, leader = job->record.pid.value_or(0),
                                vacate] { return signal_savers(*group, leader, vacate ? SIGTSTP : SIGUSR2); },
                               [&checkpoints, job, vacate](const Status& sent) {
                                 if (!job->is_active() || job->runtime.attempt.saves.empty()) {
                                   return;
                                 }
                                 if (sent && vacate) {
                                   await_own_exit(checkpoints, job);
                                   return;
                                 }
                                 if (const Verdict& verdict = job->runtime.attempt.saves.front(); sent) {
                                   note(checkpoints.core, *job,
                                        {.action = EventKind::kSignal,
                                         .rule = verdict.rule,
                                         .message = verdict.message + ", so it was sent SIGUSR2",
                                         .evidence = verdict.evidence});
                                 }
                                 close_save(checkpoints, job, sent);
                               });
}

void confirm_own_save(Checkpoints& checkpoints, const JobPtr& job) {
  if (std::exchange(job->saving.confirming, true)) {
    return;
  }
  measure(
      checkpoints.lifecycle.accounting, {job->record}, false,
      [&checkpoints, job](const std::vector<JobRecord>& measured) {
        checkpoint::Order order = order_for(checkpoints.core, checkpoint::Task::kSave, *job);
        order.job.usage = measured.front().usage;
        run_operation(checkpoints, nullptr, order, [&checkpoints, job](const checkpoint::Outcome& outcome) {
          if (outcome.generation > 0) {
            note_image(
                checkpoints.core, *job,
                {.action = Action::kCheckpoint, .rule = Rule::kRequest, .message = "it has saved itself"},
                outcome);
          } else {
            note_unrecorded_save(checkpoints.core, *job, outcome);
          }
          job->saving.confirming = false;
          save_eventually(checkpoints.core, *job);
          look_at_ending(checkpoints.lifecycle, job);
        });
      });
}

void judge_own_exit(Checkpoints& checkpoints, const JobPtr& job, const std::function<void()>& done) {
  Attempt& attempt = job->runtime.attempt;
  const std::vector<Verdict> saves = std::exchange(attempt.saves, {});
  // One that was too slow for its time limit has saved itself all the same.
  const bool may_go_on = !attempt.end_reason || attempt.end_reason == EndReason::kCpuTime ||
                         attempt.end_reason == EndReason::kWallTime;
  if (job->record.sharing.saving.by != SavedBy::kSignal || job->record.exit_code != kExitVacated ||
      !may_go_on) {
    tell_awaiting_save(
        *job, fail("it ended without saving itself, which it must show by exit status {}", kExitVacated));
    done();
    return;
  }
  const Verdict verdict = !saves.empty() && saves.back().action == Action::kVacate
                              ? saves.back()
                              : Verdict{.action = Action::kVacate,
                                        .rule = Rule::kRequest,
                                        .message = fmt::format("it exited with status {}", kExitVacated)};
  run_operation(checkpoints, job, order_for(checkpoints.core, checkpoint::Task::kSave, *job),
                [&checkpoints, job, verdict, done](const checkpoint::Outcome& outcome) {
                  if (outcome.generation > 0) {
                    note_image(checkpoints.core, *job, verdict, outcome);
                    job->runtime.vacated = verdict;
                    job->runtime.attempt.end_reason.reset();
                  } else {
                    note_unrecorded_save(checkpoints.core, *job, outcome);
                  }
                  tell_awaiting_save(
                      *job, outcome.generation > 0 ? Status() : fail("{}", outcome.error.value_or("")));
                  done();
                });
}

}  // namespace bridle::agent
