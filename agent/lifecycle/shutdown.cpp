#include "agent/lifecycle/shutdown.h"

#include "agent/lifecycle/finishing.h"
#include "common/model/attempts.h"

namespace bridle::agent {
namespace {

// Namespaces of its caller's own do not outlast the boot, and the host's would give it other files and
// rights.
bool can_outlast_boot(const Job& job) { return is_detached(job) && !job.runtime.origin.private_namespaces; }

bool runs_again(const Job& job) {
  return can_outlast_boot(job) && job.record.sharing.outlasts_its_node(job.record.image.has_value());
}

Verdict shutdown_verdict(const Core& core, const Job& job) {
  const Action unsaved = runs_again(job) ? Action::kRequeue : Action::kEnd;
  const bool is_saved = job.record.sharing.saving.by.has_value();
  Verdict verdict{.job = job.record.id,
                  .action = is_saved ? Action::kVacate : unsaved,
                  .rule = Rule::kShutdown,
                  .message = "the host was shut down",
                  .reason = EndReason::kNodeFailure,
                  .grace = core.settings.preemption.grace,
                  .suspend_reason = SuspendReason::kDrain,
                  .comes_back = can_outlast_boot(job),
                  .fallback = unsaved};
  if (verdict.action == Action::kEnd) {
    verdict.advice = "to keep such a job's work, give it --checkpoint";
    *verdict.advice +=
        can_outlast_boot(job) || (job.runtime.desired && !job.record.sharing.outlasts_its_node(false))
            ? "; to have it run again, --on-node-failure requeue"
            : "";
  } else if (is_saved) {
    verdict.lifts = "it goes on when the host is back";
  }
  return verdict;
}

void clear_run(Job& job, Phase phase, JobState state) {
  JobRecord& record = job.record;
  job.runtime.phase = phase;
  record.state = state;
  record.suspended_by.clear();
  record.parties.clear();
  record.announced_stop.reset();
  record.throttled_cpus.reset();
  job.runtime.limits_in_flux = false;
  job.unsaved = true;
}

void end_by_reboot(Core& core, Job& job) {
  // One that was being ended keeps that reason.
  const auto decided = job.runtime.attempt.requeue ? std::nullopt : job.runtime.attempt.end_reason;
  job.runtime.attempt = {.end_reason = decided.value_or(EndReason::kNodeFailure)};
  if (!decided) {
    note(core, job,
         {.action = EventKind::kEnd,
          .rule = Rule::kReboot,
          .message = job.record.started_at
                         ? "the host was restarted under it, so what it used and when it stopped are unknown"
                         : "the host was restarted before it began",
          .advice = is_detached(job) ? fmt::format("`bridle requeue {}` runs it again", job.record.id.text)
                                     : "run it again"});
  }
  finalise_record(core, job);
  clear_run(job, Phase::kEnded, JobState::kEnded);
}

void queue_after_reboot(Core& core, Job& job, Namespaces host) {
  RuntimeState& runtime = job.runtime;
  job.record.comes_back = runtime.vacated.has_value();
  job.record.pid.reset();
  runtime.attempt = {};
  runtime.was_queued = true;
  runtime.displaced = runtime.sampling_has_gap = false;
  runtime.origin.boot_id = core.instance.boot_id;
  runtime.origin.namespaces = refs_of(host);
  job.namespaces = std::move(host);
  clear_run(job, Phase::kQueued, runtime.vacated ? JobState::kCheckpointed : JobState::kQueued);
}

void count_lost_run(Core& core, Job& job) {
  JobRecord& record = job.record;
  if (!job.runtime.attempt.requeue) {
    note(core, job,
         {.action = EventKind::kRequeue,
          .rule = Rule::kReboot,
          .message = fmt::format("the host was restarted under it, so it {}",
                                 record.image ? "goes on from its image" : "runs again")});
  }
  // What that run used is unknown.
  close_attempt(record, std::nullopt, EndReason::kNodeFailure);
  job.runtime.earlier_runs = record.usage = Usage();
  record.restarts += record.image ? 0 : 1;
}

}  // namespace

bool wind_down(Lifecycle& lifecycle) {
  bool is_done = true;
  for (const JobPtr& job : lifecycle.core.jobs.all()) {
    if (job->phase() == Phase::kRunning && !job->record.parent && !job->runtime.attempt.kill_at &&
        !is_vacating(*job)) {
      carry_out(lifecycle, shutdown_verdict(lifecycle.core, *job));
    }
    is_done &= job->phase() == Phase::kQueued || job->settled;
  }
  return is_done;
}

void carry_over_reboot(Core& core, Job& job) {
  const RuntimeState& runtime = job.runtime;
  const Attempt& attempt = runtime.attempt;
  const bool is_being_ended = attempt.end_reason && !attempt.requeue;
  const bool has_waited =
      runtime.was_queued && (job.phase() == Phase::kQueued || job.phase() == Phase::kClearing ||
                             (job.phase() == Phase::kStarting && !attempt.may_have_begun));
  const bool goes_on = runtime.vacated
                           ? job.record.comes_back || (job.is_active() && runtime.vacated->comes_back)
                           : !is_being_ended && (has_waited || attempt.requeue || runs_again(job));
  const auto host =
      goes_on && can_outlast_boot(job) ? host_namespaces(core.under_systemd).value_or(nullptr) : nullptr;
  if (host) {
    if (!runtime.vacated && !has_waited) {
      count_lost_run(core, job);
    }
    queue_after_reboot(core, job, host);
  } else if (runtime.vacated) {
    job.runtime.attempt = {};
    job.record.comes_back = false;
    clear_run(job, Phase::kEnded, JobState::kCheckpointed);
  } else {
    end_by_reboot(core, job);
  }
}

}  // namespace bridle::agent
