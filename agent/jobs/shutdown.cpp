#include "agent/jobs/shutdown.h"

#include "agent/jobs/finishing.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"

namespace bridle {
namespace {

// Namespaces of its caller's own do not outlast the boot, and the host's would give it other files and
// rights.
bool can_outlast_boot(const Job& job) { return is_detached(job) && !job.life.origin.private_namespaces; }

bool runs_again(const Job& job) {
  return can_outlast_boot(job) && job.record.sharing.outlasts_its_node(job.record.image.has_value());
}

Verdict shutdown_verdict(const Node& node, const Job& job) {
  const Action unsaved = runs_again(job) ? Action::kRequeue : Action::kEnd;
  const bool is_saved = job.record.sharing.saving.by.has_value();
  Verdict verdict{.job = job.record.id,
                  .action = is_saved ? Action::kVacate : unsaved,
                  .rule = "shutdown",
                  .message = "the host was shut down",
                  .reason = EndReason::kNodeFailure,
                  .grace = node.settings.preemption.grace,
                  .hold = Hold::kDrain,
                  .comes_back = can_outlast_boot(job),
                  .fallback = unsaved};
  if (verdict.action == Action::kEnd) {
    verdict.advice = "to keep such a job's work, give it --checkpoint";
    *verdict.advice +=
        can_outlast_boot(job) || (job.life.terms && !job.record.sharing.outlasts_its_node(false))
            ? "; to have it run again, --on-node-failure requeue"
            : "";
  } else if (is_saved) {
    verdict.lifts = "it goes on when the host is back";
  }
  return verdict;
}

void clear_run(Job& job, Phase phase, JobState state) {
  JobRecord& record = job.record;
  job.life.phase = phase;
  record.state = state;
  record.suspended_by.clear();
  record.parties.clear();
  record.announced_stop.reset();
  record.throttled_cpus.reset();
  job.life.limits_in_flux = false;
  job.unsaved = true;
}

void end_by_reboot(Node& node, Job& job) {
  // One that was being ended keeps that reason.
  const auto decided = job.life.attempt.requeue ? std::nullopt : job.life.attempt.end_reason;
  job.life.attempt = {.end_reason = decided.value_or(EndReason::kNodeFailure)};
  if (!decided) {
    note(node, job,
         {.action = "end",
          .rule = "reboot",
          .message = job.record.started_at
                         ? "the host was restarted under it, so what it used and when it stopped are unknown"
                         : "the host was restarted before it began",
          .advice = is_detached(job) ? fmt::format("`bridle requeue {}` runs it again", job.record.id.text)
                                     : "run it again"});
  }
  finalise_record(node, job);
  clear_run(job, Phase::kEnded, JobState::kEnded);
}

void queue_after_reboot(Node& node, Job& job, Namespaces host) {
  Life& life = job.life;
  job.record.comes_back = life.vacated.has_value();
  job.record.pid.reset();
  life.attempt = {};
  life.was_queued = true;
  life.displaced = life.sampling_has_gap = false;
  life.origin.boot_id = node.instance.boot_id;
  life.origin.namespaces = refs_of(host);
  job.namespaces = std::move(host);
  clear_run(job, Phase::kQueued, life.vacated ? JobState::kCheckpointed : JobState::kQueued);
}

void count_lost_run(Node& node, Job& job) {
  JobRecord& record = job.record;
  if (!job.life.attempt.requeue) {
    note(node, job,
         {.action = "requeue",
          .rule = "reboot",
          .message = fmt::format("the host was restarted under it, so it {}",
                                 record.image ? "goes on from its image" : "runs again")});
  }
  // What that run used is unknown.
  job.life.earlier_runs = record.usage = Usage();
  record.restarts += record.image ? 0 : 1;
}

}  // namespace

bool is_detached(const Job& job) {
  const Origin& origin = job.life.origin;
  return origin.way == WayIn::kSpawn && !origin.relay && !origin.guest && !job.record.parent &&
         !job.record.part_of;
}

bool wind_down(Node& node) {
  bool is_done = true;
  for (const JobPtr& job : node.jobs.all()) {
    if (job->phase() == Phase::kRunning && !job->record.parent && !job->life.attempt.kill_at &&
        !is_vacating(*job)) {
      carry_out(node, shutdown_verdict(node, *job));
    }
    is_done &= job->phase() == Phase::kQueued || job->settled;
  }
  return is_done;
}

void carry_over_reboot(Node& node, Job& job) {
  const Life& life = job.life;
  const Attempt& attempt = life.attempt;
  const bool is_being_ended = attempt.end_reason && !attempt.requeue;
  const bool has_waited =
      life.was_queued && (job.phase() == Phase::kQueued || job.phase() == Phase::kClearing ||
                          (job.phase() == Phase::kStarting && !attempt.may_have_begun));
  const bool goes_on = life.vacated ? job.record.comes_back || (job.is_active() && life.vacated->comes_back)
                                    : !is_being_ended && (has_waited || attempt.requeue || runs_again(job));
  const auto host =
      goes_on && can_outlast_boot(job) ? host_namespaces(node.under_systemd).value_or(nullptr) : nullptr;
  if (host) {
    if (!life.vacated && !has_waited) {
      count_lost_run(node, job);
    }
    queue_after_reboot(node, job, host);
  } else if (life.vacated) {
    job.life.attempt = {};
    job.record.comes_back = false;
    clear_run(job, Phase::kEnded, JobState::kCheckpointed);
  } else {
    end_by_reboot(node, job);
  }
}

}  // namespace bridle
