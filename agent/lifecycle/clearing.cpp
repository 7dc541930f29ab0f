#include "agent/launch/hooks.h"
#include "agent/lifecycle/finishing.h"
#include "agent/lifecycle/queued.h"
#include "agent/lifecycle/starting.h"
#include "common/util/cgroup_files.h"
#include "enforce/cgroup/members.h"

namespace bridle::agent {
namespace {

// Only a spawned process is ours to kill. Any other goes back to where it came from.
Status undo(const Accounting& accounting, const RuntimeState& runtime,
            const std::shared_ptr<const cgroup::Group>& group, int leader, int init) {
  if (runtime.origin.way == WayIn::kSpawn) {
    if (group && cgroup::is_populated(*group)) {
      TRY(cgroup::kill_all(*group));
    }
    kill_and_reap(leader);
    kill_and_reap(init);
  } else {
    // An agent that died in the middle of a move has left the process in only some of them.
    std::vector<std::string> directories = accounting.core.layout.v1_directories(runtime.position);
    directories.push_back(accounting.core.layout.directory(runtime.position));
    for (const std::string& directory : directories) {
      for (const pid_t pid : cgroup_processes(directory)) {
        accounting.core.log.warn_if(
            cgroup::move_process(accounting.core.layout, pid, runtime.origin.cgroups));
      }
    }
  }
  return dismantle(accounting.core, *accounting.sampler, runtime.position, group);
}

void forget_attempt(Job& job) {
  job.group = nullptr;
  job.freezer_on.reset();
  job.memory_judged = false;
  job.record.pid.reset();
  job.init = {};
  job.saving.image_lock = {};
  if (auto& attempts = job.record.attempts; !attempts.empty() && !attempts.back().outcome) {
    attempts.pop_back();
  }
  if (!job.runtime.earlier_runs) {
    job.record.started_at.reset();
    job.record.sampler.reset();
  }

  job.runtime.attempt.started.reset();
  if (job.runtime.origin.way == WayIn::kSpawn) {
    job.leader = {};
    job.runtime.attempt.leader.reset();
  }
}

Status move_on(Lifecycle& lifecycle, const JobPtr& job) {
  forget_attempt(*job);
  if (!job->runtime.was_queued) {
    TRY(lifecycle.core.store.erase(job->record.id));
    release(lifecycle, job);
  } else if ((job->runtime.attempt.end_reason && !job->runtime.attempt.requeue) ||
             (job->runtime.vacated && !job->record.comes_back)) {
    conclude(lifecycle, job);
  } else {
    job->runtime.attempt = {.leader = job->runtime.attempt.leader};
    transition(lifecycle, job, Trigger::kRequeued);
  }
  return {};
}

}  // namespace

Event failed_start_event(const Core& core, std::string_view cause) {
  const ClusterSettings& cluster = core.settings.cluster;
  return {.action = EventKind::kNotice,
          .rule = Rule::kHealth,
          .message = fmt::format("{} could not start it: {}", cluster.on ? cluster.name : "the node", cause)};
}

void abandon_for_fault(Lifecycle& lifecycle, const JobPtr& job, const Fault& fault) {
  constexpr Duration kFirstYield = std::chrono::seconds(15);
  constexpr int kMostDoublings = 5;
  lifecycle.launcher.health.report(fault);
  RuntimeState& runtime = job->runtime;
  runtime.was_queued |=
      may_wait(lifecycle.launcher, *job) && (is_detached(*job) || runtime.origin.way == WayIn::kAttach);
  if (!runtime.was_queued) {
    abandon_start(lifecycle, job, Refusal{.message = fault.message});
    return;
  }
  if (job->start.failures++ < kMostDoublings) {
    note(lifecycle.core, *job, failed_start_event(lifecycle.core, fault.message));
  }
  if (runtime.desired) {
    runtime.attempt.end_reason = runtime.attempt.end_reason.value_or(EndReason::kNodeFailure);
    job->start.may_be_its_fault |= fault.may_be_the_jobs;
  } else if (fault.may_be_the_jobs && job->start.failures > 1) {
    job->queue.yields_until =
        instant_now() + kFirstYield * (1 << std::min(job->start.failures - 1, kMostDoublings));
  }
  abandon_start(lifecycle, job, std::nullopt);
}

bool abandon_if_unwanted(Lifecycle& lifecycle, const JobPtr& job) {
  RuntimeState& runtime = job->runtime;
  const bool is_put_off =
      lifecycle.launcher.health.has(HealthCheck::kShutdown) && (is_detached(*job) || runtime.desired);
  if (runtime.origin.way != WayIn::kSpawn ||
      !(is_put_off || (runtime.attempt.end_reason && !runtime.attempt.requeue))) {
    return false;
  }
  if (runtime.desired) {
    runtime.attempt.end_reason = runtime.attempt.end_reason.value_or(EndReason::kNodeFailure);
  }
  runtime.was_queued = true;
  abandon_start(lifecycle, job, std::nullopt);
  return true;
}

void abandon_start(Lifecycle& lifecycle, const JobPtr& job, std::optional<Refusal> failure) {
  // A restore says why it failed only in words, so the disk is looked at again.
  if (failure && !job->record.parent && job->runtime.origin.way != WayIn::kAdopt &&
      (is_nodes_error(failure->code) || (job->runtime.was_queued && !check_room_in_store(lifecycle.core)))) {
    abandon_for_fault(
        lifecycle, job,
        {.message = failure->message, .may_be_the_jobs = failure->code == EAGAIN || failure->code == ENOMEM});
    return;
  }
  job->start.failure = std::move(failure);
  if (!job->runtime.was_queued) {
    // So that its caller's next try makes a job of its own.
    lifecycle.core.log.warn_if(lifecycle.core.store.forget_token(job->record.id));
  } else if (job->start.failure && job->runtime.vacated) {
    job->record.comes_back = false;
    note(lifecycle.core, *job,
         {.action = EventKind::kNotice, .rule = Rule::kCheckpoint, .message = job->start.failure->message});
  } else if (job->start.failure && !job->runtime.attempt.end_reason) {
    job->runtime.attempt.end_reason = EndReason::kLaunchFailed;
    job->record.exit_code = job->start.failure->exit_status;
    note(lifecycle.core, *job,
         {.action = EventKind::kEnd, .rule = Rule::kLaunch, .message = job->start.failure->message});
  }
  transition(lifecycle, job, Trigger::kGivenUp);
}

void enter_clearing(Lifecycle& lifecycle, const JobPtr& job) {
  lifecycle.core.workers.run(
      [&lifecycle, runtime = job->runtime, group = job->group, leader = job->leader.get(),
       init = job->init.get()] { return undo(lifecycle.accounting, runtime, group, leader, init); },
      [&lifecycle, job](const Status& undone) {
        const auto go_on = [&lifecycle, job, undone] {
          if (const Status cleared = undone.and_then([&] { return move_on(lifecycle, job); }); !cleared) {
            lifecycle.core.log.warn(cleared.error().message);
            retry_phase(lifecycle, job);
          }
        };
        undone ? run_epilog(lifecycle.launcher, job, go_on) : go_on();
      });
}

}  // namespace bridle::agent
