#include "agent/checkpoint/restoring.h"

#include <algorithm>

#include "agent/checkpoint/operations.h"
#include "agent/core/processes.h"
#include "agent/launch/guests.h"
#include "agent/launch/side_cgroups.h"
#include "agent/lifecycle/change_limits.h"
#include "agent/lifecycle/init_process.h"
#include "agent/lifecycle/starting.h"
#include "agent/lifecycle/time_grants.h"
#include "checkpoint/formats/paging_mark.h"
#include "checkpoint/isolation/isolation.h"
#include "common/text/unit_text.h"
#include "enforce/cgroup/members.h"
#include "enforce/cgroup/readings.h"

namespace bridle::agent {
namespace {

std::optional<ProcessRef> process_in(const checkpoint::Outcome& outcome, pid_t inner) {
  const auto pids = std::ranges::find(outcome.processes, inner, &checkpoint::PidPair::inner);
  const auto facts = pids == outcome.processes.end() ? fail("none") : facts_of(pids->outer);
  return facts ? std::optional(facts->ref) : std::nullopt;
}

void renew_registrations(Job& job, const checkpoint::Outcome& outcome) {
  for (Registration registration : job.runtime.saved_registrations) {
    registration.process = process_in(outcome, registration.process.pid).value_or(ProcessRef());
    // By the pipe that it was, and not by what the process has at that number now.
    if (auto& pipe = registration.pipe) {
      const auto remade = std::ranges::find(outcome.pipes, fmt::format("pipe:[{}]", pipe->inode),
                                            &checkpoint::RemadePipe::name);
      if (remade != outcome.pipes.end()) {
        pipe = {pipe->number, remade->device, remade->inode};
      }
    }
    job.runtime.attempt.registrations.push_back(registration);
  }
}

// An image that is newer than any we know of was made on another node, and so has the better totals.
void take_over_record(const Core& core, Job& job, const checkpoint::Outcome& outcome) {
  JobRecord& record = job.record;
  if (outcome.job && (!record.image || outcome.generation > record.image->generation) &&
      record.sharing.saving.key) {
    job.runtime.earlier_runs = record.usage = outcome.job->usage;
    job.runtime.saved_registrations.clear();
    record.restarts = std::max(record.restarts, outcome.job->restarts);
    std::ignore = grant_afresh(core, job);
  } else if (outcome.job && job.runtime.earlier_runs && !job.runtime.earlier_runs->cpu) {
    // Its node was lost under it, and all that it did since the image with it.
    job.runtime.earlier_runs = record.usage = outcome.job->usage;
    const Uncharged granted = job.runtime.desired ? job.runtime.desired->uncharged : record.uncharged;
    std::ignore = grant_afresh(core, job);
    record.uncharged = {std::min(record.uncharged.cpu, granted.cpu),
                        std::min(record.uncharged.wall, granted.wall)};
  }
  ++record.restarts;
  record.restored_cpu = outcome.job ? outcome.job->usage.cpu : record.usage.cpu;
  record.image = {outcome.generation, outcome.time, outcome.size};
}

void note_restore(Core& core, Job& job, const checkpoint::Outcome& outcome) {
  const std::string message =
      fmt::format("it goes on from its checkpoint of {}", format_local_time(outcome.time));
  note(core, job,
       {.action = EventKind::kRestore,
        .rule = Rule::kCheckpoint,
        .message = message,
        .evidence = {fact("generation", outcome.generation), fact("deferred_bytes", outcome.deferred)}});
  job.start.notices.push_back(fmt::format("job {}: {}", job.record.id.text, message));
}

std::string cause_of_failure(const Job& job, const Error& error) {
  const Limits& limits = job.record.limits;
  if (limits.memory && cgroup::oom_kills(*job.group) > 0 && cgroup::reached_memory_limit(*job.group)) {
    return fmt::format("it does not fit in --mem {}; give it more", format_size(*limits.memory));
  }
  if (limits.pids && cgroup::refused_forks(*job.group) > 0) {
    return fmt::format("it does not fit in --pids {}; give it more", *limits.pids);
  }
  return error.message;
}

// Its processes have those files open, whatever has been asked for this time.
void keep_its_files(Job& job, const JobPaths& then) {
  JobPaths& now = job.runtime.origin.paths;
  const auto keep = [&](auto stream, std::string_view verb) {
    if (then.*stream && std::exchange(now.*stream, then.*stream) != then.*stream) {
      job.start.notices.push_back(fmt::format("it goes on {} {}, as it did before", verb, *(then.*stream)));
    }
  };
  keep(&JobPaths::input, "reading");
  keep(&JobPaths::output, "writing to");
  keep(&JobPaths::error, "writing its errors to");
  now.error = then.output ? then.error : now.error;
  job.record.output = now.output;
}

void after_restore(Lifecycle& lifecycle, const JobPtr& job, const checkpoint::Outcome& outcome,
                   const std::function<void()>& launch) {
  const bool revived = outcome.generation > 0 && job->record.sharing.saving.by == SavedBy::kCriu;
  job->runtime.restores_by_force = false;
  job->runtime.attempt.joint.reset();
  Status taken = outcome.error ? fail("{}", *outcome.error) : Status();
  if (taken && revived) {
    taken = take_leader(lifecycle.accounting, *job, process_in(outcome, checkpoint::kInitPid),
                        process_in(outcome, outcome.leader));
  }
  if (!taken) {
    const auto& desired = job->runtime.desired;
    const bool may_be_saved =
        desired ? desired->image_generation > 0 : job->record.image || job->record.sharing.saving.key;
    const std::string_view what =
        may_be_saved ? "the job cannot be restored" : "it cannot be made checkpointable";
    abandon_start(lifecycle, job,
                  Refusal{.message = fmt::format("{}: {}", what, cause_of_failure(*job, taken.error()))});
    return;
  }
  // The controller has the totals and the story of a job on several nodes.
  if (outcome.generation > 0 && is_virtual_node(*job)) {
    job->record.image = {outcome.generation, outcome.time, outcome.size};
  } else if (outcome.generation > 0) {
    take_over_record(lifecycle.core, *job, outcome);
    note_restore(lifecycle.core, *job, outcome);
  }
  for (const std::string& notice : outcome.notices) {
    note(lifecycle.core, *job, {.action = EventKind::kNotice, .rule = Rule::kCheckpoint, .message = notice});
    job->start.notices.push_back(notice);
  }
  if (revived) {
    keep_its_files(*job, outcome.job.value_or(checkpoint::JobSoFar()).paths);
    renew_registrations(*job, outcome);
    start_clock(lifecycle.accounting, *job);
    const bool has_spare_room = job->runtime.limits_in_flux =
        limits_while_starting(*job) != job->record.limits;
    begin(lifecycle, job);
    if (has_spare_room) {
      restore_limits(lifecycle, job);
    }
  } else {
    launch();
  }
}

}  // namespace

void watch_pager(Lifecycle& lifecycle, const JobPtr& job) {
  constexpr Duration kLookInterval = std::chrono::milliseconds(50);
  if (!job->record.image || job->phase() != Phase::kRunning) {
    return;
  }
  if (checkpoint::has_pager(follower_cgroup(lifecycle.core, job->runtime.position))) {
    job->watches.pager = lifecycle.core.loop.after(
        kLookInterval, while_alive(job, [&lifecycle](const JobPtr& due) { watch_pager(lifecycle, due); }));
  } else if (job->group && paging_fault(lifecycle.core, job->runtime.position)) {
    lifecycle.core.log.warn_if(cgroup::kill_all(*job->group));
  }
}

void restore_if_saved(Checkpoints& checkpoints, const JobPtr& job, const std::function<void()>& launch) {
  const auto done = [&checkpoints, job, launch](const checkpoint::Outcome& outcome) {
    after_restore(checkpoints.lifecycle, job, outcome, launch);
  };
  if (rejoin_operation(checkpoints.core, job, done)) {
    return;
  }
  if (!job->namespaces) {
    done({.error = "the namespaces of its caller went away while the agent was down"});
    return;
  }
  checkpoint::Order order = order_for(checkpoints.core, checkpoint::Task::kRestore, *job);
  if (is_virtual_node(*job) && job->runtime.desired->joint) {
    job->runtime.attempt.joint = {.number = job->runtime.desired->joint->number};
  }
  // Only at a migration's first try.
  order.is_live =
      checkpoints.core.settings.checkpoint.live && job->runtime.desired && job->runtime.desired->stays_frozen;
  const JobPaths& paths = job->runtime.origin.paths;
  const std::array files{paths.input, paths.output, paths.error ? paths.error : paths.output};
  order.streams = relayed_streams(job->runtime.origin);
  order.streams.resize(files.size());
  for (size_t stream = 0; stream < files.size(); ++stream) {
    order.streams[stream] = files.at(stream).value_or(order.streams[stream]);
  }
  run_operation(checkpoints, job, order, done);
}

}  // namespace bridle::agent
