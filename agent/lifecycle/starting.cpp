// The order of a start is what makes a crash harmless at every line of it:
//   1. The job is stored, with where its cgroups will be.
//   2. The cgroups are made and limited, and a process that has not run the command yet is put in them.
//   3. That process is stored.
//   4. It is let go: by the answer to `bridle run`, or by the helper's plan.
// A successor undoes any start that it finds short of step 4.

#include "agent/lifecycle/starting.h"

#include <sys/epoll.h>

#include <csignal>

#include "agent/launch/devices.h"
#include "agent/launch/environment.h"
#include "agent/launch/guests.h"
#include "agent/launch/side_cgroups.h"
#include "agent/launch/virtual_node.h"
#include "agent/lifecycle/change_limits.h"
#include "agent/lifecycle/init_process.h"
#include "agent/lifecycle/readiness.h"
#include "agent/lifecycle/suspension.h"
#include "checkpoint/isolation/isolation.h"
#include "common/model/attempts.h"
#include "common/util/files.h"
#include "common/util/programs.h"
#include "enforce/cgroup/write_limits.h"

namespace bridle::agent {
namespace {

constexpr Duration kLongestStart = std::chrono::seconds(10);

// A part that is told to end while it is being prepared must not get to run its command either.
bool awaits_other_parts(const Job& job) {
  const auto& desired = job.runtime.desired;
  return desired && (desired->phase == DesiredPhase::kPrepare ||
                     (desired->phase == DesiredPhase::kEnd && desired->nodes.size() > 1));
}

bool is_isolated(const Job& job) { return job.record.sharing.saving.by == SavedBy::kCriu; }

Result<LaunchPlan> plan_launch(Core& core, Job& job, const std::vector<Fd>& own_namespaces) {
  if (!job.namespaces) {
    return fail("the namespaces of its caller went away while the agent was down");
  }
  Launch launch;
  if (job.start.launch) {
    launch = std::move(*std::exchange(job.start.launch, nullptr));
  } else {
    launch = TRY(core.store.launch(job.record.id).and_then(decode<Launch>));
  }
  if (!job.record.limits.cores.empty()) {
    launch.surroundings.affinity = job.record.limits.cores;
  }
  ActAs owner = act_as(job.runtime.origin.owner, job.namespaces);
  for (const Fd& space : own_namespaces) {
    owner.namespace_files.push_back(fmt::format("/proc/{}/fd/{}", getpid(), space.get()));
  }
  const auto step_program =
      job.runtime.origin.stream ? std::optional(TRY(installed_program("bridle-step"))) : std::nullopt;
  LaunchPlan plan{.owner = std::move(owner),
                  .cgroup = core.layout.directory(job.runtime.position),
                  .v1_cgroups = v1_cgroups_of(core, job),
                  .surroundings = std::move(launch.surroundings),
                  .rlimits = job.record.limits.rlimits,
                  .command = job.record.command,
                  .directory = job.record.directory.value_or("/"),
                  .environment = with_defaults(
                      merge_environment(std::move(launch.environment), job_environment(core, job)),
                      default_environment(core, job)),
                  .paths = job.runtime.origin.paths,
                  .has_run_before = job.record.restarts > 0 ||
                                    (job.runtime.desired &&
                                     job.runtime.desired->nodes.front() != core.settings.cluster.name),
                  .pause_before_exec = job.record.sharing.is_gang() || awaits_other_parts(job),
                  .streams = relayed_streams(job.runtime.origin),
                  .isolated = is_isolated(job),
                  .first_pid = is_isolated(job) ? checkpoint::first_pid_for(job.record.pid.value_or(0)) : 0,
                  .script = std::move(launch.script),
                  .step_program = step_program};
  TRY(is_virtual_node(job) ? adapt_to_virtual_node(core, job, plan) : Status());
  return plan;
}

Event start_event(const Job& job) {
  const pid_t pid = job.record.pid.value_or(0);
  if (job.runtime.origin.way == WayIn::kAdopt) {
    return {
        .action = EventKind::kStart,
        .rule = Rule::kAdopt,
        .message = fmt::format(
            "process {} was adopted; the CPU time and memory that it had until now are not counted", pid)};
  }
  return {.action = EventKind::kStart,
          .rule = Rule::kRequest,
          .message = job.runtime.origin.runs_command ? fmt::format("it started as process {}", pid)
                                                     : "its allocation is ready for steps"};
}

void on_helper_outcome(Lifecycle& lifecycle, const JobPtr& job, std::optional<Refusal> refusal) {
  job->watches.helper = {};
  if (job->phase() == Phase::kStarting) {
    if (refusal) {
      abandon_start(lifecycle, job, std::move(refusal));
    } else {
      begin(lifecycle, job);
    }
  } else if (refusal && !job->runtime.attempt.end_reason) {
    job->runtime.attempt.end_reason = EndReason::kLaunchFailed;
    note(lifecycle.core, *job,
         {.action = EventKind::kEnd, .rule = Rule::kLaunch, .message = refusal->message});
    save_eventually(lifecycle.core, *job);
  }
}

Status release_helper(Lifecycle& lifecycle, const JobPtr& job, HelperProcess process) {
  TRY(save(lifecycle.core, *job));
  const auto helper = std::make_shared<HelperProcess>(std::move(process));
  // The helper opens them through us.
  const auto spaces = std::make_shared<std::vector<Fd>>(
      is_isolated(*job) ? TRY(followers_namespaces(lifecycle.core, *job)) : std::vector<Fd>());
  TRY(helper->send(TRY(plan_launch(lifecycle.core, *job, *spaces))));
  job->watches.helper = lifecycle.core.loop.on_ready(
      helper->socket.get(), EPOLLIN, while_alive(job, [&lifecycle, helper, spaces](const JobPtr& heard) {
        on_helper_outcome(lifecycle, heard, helper->outcome());
      }));
  // Its owner can hold the helper up for ever, as with a FIFO. It must not keep its slots and GPUs beyond the
  // reach of time limits, preemption and drains.
  // A job under an init cannot begin before its command has, so a short limit must not hurry it.
  const Duration limit =
      is_isolated(*job) ? kLongestStart : job->record.limits.wall_time.value_or(kLongestStart);
  job->watches.retry = lifecycle.core.loop.after(
      std::min(kLongestStart, limit),
      while_alive(job, [&lifecycle](const JobPtr& slow) { begin(lifecycle, slow); }));
  return {};
}

Status go_ahead(Lifecycle& lifecycle, const JobPtr& job, Prepared prepared) {
  job->group = prepared.group;
  if (prepared.helper) {
    job->leader = std::move(prepared.helper->pidfd);
  }
  TRY(prepared.status);
  if (abandon_if_unwanted(lifecycle, job)) {
    return {};
  }
  if (has_leader(*job)) {
    job->runtime.attempt.leader = prepared.leader;
    job->record.pid = prepared.leader.pid;
  }
  start_clock(lifecycle.accounting, *job);
  if (prepared.helper) {
    return release_helper(lifecycle, job, std::move(*prepared.helper));
  }
  begin(lifecycle, job);
  return {};
}

void proceed(Lifecycle& lifecycle, const JobPtr& job, Prepared prepared) {
  if (const Status started = go_ahead(lifecycle, job, std::move(prepared)); !started) {
    const bool child_gone = started.error().code == ESRCH && job->runtime.origin.way == WayIn::kAttach;
    abandon_start(
        lifecycle, job,
        Refusal{.message = started.error().message, .code = started.error().code, .retry = child_gone});
  }
}

}  // namespace

void start_clock(const Accounting& accounting, Job& job) {
  job.runtime.attempt.started = instant_now();
  open_attempt(job.record, time_now());
  job.record.started_at = job.record.started_at.value_or(job.record.attempts.back().started_at);
  job.last_reading = {};
  job.record.sampler = accounting.sampler->name();
  job.freezer_on = false;
}

void look_for_image(Lifecycle& lifecycle, const JobPtr& job) {
  lifecycle.checkpointer->restore_or_launch(job, [&lifecycle, job] {
    lifecycle.core.workers.run(
        [&lifecycle, group = job->group, isolated = is_isolated(*job), limits = limits_in_force(*job),
         until_now = limits_while_starting(*job)] {
          Prepared prepared{.group = group};
          prepared.status = cgroup::write_limits(*group, limits, until_now).and_then([&] {
            return start_helper(lifecycle.launcher, *lifecycle.accounting.sampler, isolated, prepared);
          });
          return prepared;
        },
        [&lifecycle, job](Prepared prepared) { proceed(lifecycle, job, std::move(prepared)); });
  });
}

namespace {

void make_cgroups(Lifecycle& lifecycle, const JobPtr& job) {
  // An earlier agent held them.
  if (!job->callers_programs && job->parent_cgroup && job->parent_cgroup->group) {
    lifecycle.core.log.warn_if(hold_callers_programs(lifecycle.core, *job, *job->parent_cgroup->group));
  }
  if (!job->record.limits.devices.empty()) {
    lifecycle.launcher.gpu_lock.review();
  }
  const JobPtr parent = lifecycle.core.jobs.parent_of(*job);
  const AllocationOrder order{
      .position = job->runtime.position,
      .parent = parent ? parent->group : nullptr,
      .way = job->runtime.origin.way,
      .origin = job->runtime.origin.cgroups,
      .caller = job->runtime.origin.owner.uid,
      .limits = limits_while_starting(*job),
      .denied_devices =
          denied_devices(devices_managed_for(lifecycle.core.settings, *job), job->record.limits),
      .leader = job->runtime.attempt.leader,
      .leader_pidfd = job->leader.get(),
      .isolated = is_isolated(*job),
      .launches_later = starts_by_operation(*job) || !job->runtime.origin.runs_command,
      .callers_programs = job->callers_programs,
      .needs_callers_programs = job->runtime.origin.has_device_filter,
      .is_scheduled_elsewhere = is_scheduled_elsewhere(*job)};
  lifecycle.core.workers.run([&lifecycle, order] { return lifecycle.allocate(order); },
                             [&lifecycle, job](Prepared prepared) {
                               if (prepared.status && starts_by_operation(*job)) {
                                 job->group = prepared.group;
                                 look_for_image(lifecycle, job);
                               } else {
                                 proceed(lifecycle, job, std::move(prepared));
                               }
                             });
}

}  // namespace

Status hold_callers_programs(const Core& core, Job& job, const cgroup::Group& place) {
  Origin& origin = job.runtime.origin;
  // A spawn's caller may have gone by now, and its cgroup too.
  if (const auto callers = open_file(core.layout.directory(origin.cgroups), O_RDONLY | O_DIRECTORY)) {
    job.callers_programs = std::make_shared<CgroupPrograms>(TRY(programs_shed(callers->get(), place.fd())));
    origin.has_device_filter |= has_device_filter(*job.callers_programs);
  }
  return {};
}

void enter_starting(Lifecycle& lifecycle, const JobPtr& job) {
  job->watches = {};
  get_ready(lifecycle, job, [&lifecycle, job] { make_cgroups(lifecycle, job); });
}

void begin(Lifecycle& lifecycle, const JobPtr& job) {
  if (const Status found = is_isolated(*job) && !job->runtime.attempt.init
                               ? find_leader_under_init(lifecycle.accounting, *job)
                               : Status();
      !found) {
    job->watches = {};
    abandon_start(lifecycle, job, Refusal{.message = found.error().message});
    return;
  }
  job->runtime.vacated.reset();
  job->start.failures = 0;
  job->queue.yields_until = {};
  lifecycle.launcher.health.note_good_start(job->record.uid != 0 &&
                                                    job->record.user != std::to_string(job->record.uid)
                                                ? std::optional(job->record.uid)
                                                : std::nullopt);
  job->record.comes_back = false;
  note(lifecycle.core, *job, start_event(*job));
  for (const Warning& warning : job->record.sharing.warnings) {
    if (const auto& leader = job->runtime.attempt.leader;
        job->runtime.origin.runs_command || warning.for_steps) {
      job->runtime.attempt.registrations.push_back({.process = leader.value_or(ProcessRef()),
                                                    .signal = warning.signal,
                                                    .lead = warning.lead,
                                                    .for_steps = warning.for_steps});
    }
  }
  if (job->record.sharing.is_gang()) {
    set_suspended(lifecycle.core, job, SuspendReason::kGang, true);
  }
  if (awaits_other_parts(*job)) {
    set_suspended(lifecycle.core, job, SuspendReason::kCluster, true);
  }
  for (const SuspendReason suspend_reason : std::vector(job->record.lasting_suspensions)) {
    set_suspended(lifecycle.core, job, suspend_reason, true);
  }
  transition(lifecycle, job, Trigger::kBegan);
}

bool may_have_image(const Job& job) {
  const Saving& saving = job.record.sharing.saving;
  return (!is_spread(job) || is_virtual_node(job)) && (job.record.image || saving.key || saving.directory);
}

bool starts_by_operation(const Job& job) {
  return may_have_image(job) || job.record.sharing.saving.by == SavedBy::kCriu;
}

Limits limits_while_starting(const Job& job) {
  constexpr Bytes kMemoryForCriu = mebibytes(64);
  constexpr int64_t kTasksForCriu = 16;
  Limits limits = limits_in_force(job);
  if (job.record.sharing.saving.by == SavedBy::kCriu && may_have_image(job)) {
    // It needs a little for each process too.
    if (auto& memory = limits.memory; memory && memory->count < Bytes::max().count / 2) {
      memory = *memory + Bytes{memory->count / 16} + kMemoryForCriu;
    }
    if (auto& pids = limits.pids; pids && pids < kUnlimitedCount / 4) {
      pids = 2 * *pids + kTasksForCriu;
    }
  }
  return limits;
}

}  // namespace bridle::agent
