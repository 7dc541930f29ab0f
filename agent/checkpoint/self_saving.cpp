#include "agent/checkpoint/self_saving.h"

#include <algorithm>
#include <csignal>

#include "agent/checkpoint/operations.h"
#include "agent/checkpoint/savers.h"
#include "agent/checkpoint/saving.h"
#include "agent/lifecycle/ending.h"
#include "agent/lifecycle/suspension.h"
#include "common/text/unit_text.h"

namespace bridle::agent {
namespace {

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

void note_signal(Core& core, Job& job, int signal) {
  const Verdict& verdict = job.runtime.attempt.saves.front();
  Event event{.action = EventKind::kSignal,
              .rule = verdict.rule,
              .message = fmt::format("{}, so it was sent {}", verdict.message, format_signal(signal)),
              .evidence = verdict.evidence};
  event.evidence.push_back(fact("signal", format_signal(signal)));
  note(core, job, std::move(event));
}

// The controller acts on these events.
void report_events(Core& core, Job& job) {
  save_eventually(core, job);
  core.job_changed.notify(job);
}

// A node that does not run the command may have no rank.
void after_signalling(Checkpoints& checkpoints, const JobPtr& job, int signal, bool was_handled) {
  const bool runs_command = job->runtime.origin.runs_command;
  if (!was_handled && runs_command) {
    close_save(checkpoints, job,
               fail("none of its processes handles {}{}", format_signal(signal),
                    is_spread(*job) ? "" : "; use --checkpoint criu for a program that cannot save itself"));
  } else if (signal == SIGUSR2) {
    if (runs_command) {
      note_signal(checkpoints.core, *job, signal);
    }
    close_save(checkpoints, job, {});
  } else {
    if (is_spread(*job)) {
      note_signal(checkpoints.core, *job, signal);
      report_events(checkpoints.core, *job);
    }
    await_own_exit(checkpoints, job);
  }
}

}  // namespace

void ask_to_save_itself(Checkpoints& checkpoints, const JobPtr& job) {
  const int signal = job->runtime.attempt.saves.front().action == Action::kVacate ? SIGTSTP : SIGUSR2;
  if (signal == SIGUSR2 && is_set_aside(*job)) {
    close_save(checkpoints, job, fail("it is suspended, so it cannot save itself"));
    return;
  }
  apply_suspension(checkpoints.core, job);
  checkpoints.core.workers.run(
      [savers = savers_of(checkpoints.core, *job), signal] { return signal_savers(savers, signal); },
      [&checkpoints, job, signal](bool was_handled) {
        if (job->is_active() && !job->runtime.attempt.saves.empty()) {
          after_signalling(checkpoints, job, signal, was_handled);
        }
      });
}

void confirm_own_save(Checkpoints& checkpoints, const JobPtr& job) {
  if (is_spread(*job)) {
    if (job->runtime.origin.runs_command) {
      note(checkpoints.core, *job,
           {.action = EventKind::kCheckpoint, .rule = Rule::kRequest, .message = "it has saved itself"});
      report_events(checkpoints.core, *job);
    }
    return;
  }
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
        *job, job->record.sharing.saving.by == SavedBy::kSignal && may_go_on
                  ? fail("it ended without saving itself, which it must show by exit status {}", kExitVacated)
                  : fail("it has ended meanwhile"));
    done();
    return;
  }
  Verdict verdict = !saves.empty() && saves.back().action == Action::kVacate
                        ? saves.back()
                        : Verdict{.action = Action::kVacate,
                                  .rule = Rule::kRequest,
                                  .message = fmt::format("it exited with status {}", kExitVacated)};
  // The part just ends. Whether the job has vacated depends on the others too.
  if (is_spread(*job)) {
    verdict.advice.reset();
    note_verdict(checkpoints.core, *job, verdict);
    attempt.end_reason.reset();
    tell_awaiting_save(*job, {});
    done();
    return;
  }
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
