#include "agent/checkpoints/restoring.h"

#include <csignal>

#include "agent/checkpoints/errands.h"
#include "agent/jobs/change_limits.h"
#include "agent/jobs/ledger.h"
#include "agent/launch/guests.h"
#include "agent/launch/starting.h"
#include "checkpoint/isolation.h"
#include "common/base/files.h"
#include "common/base/pidfd.h"
#include "common/base/process_stat.h"
#include "common/base/text.h"
#include "common/base/unit_text.h"
#include "enforce/cgroup/members.h"
#include "enforce/cgroup/readings.h"
#include "enforce/policy/admission.h"

namespace bridle {
namespace {

std::optional<ProcessRef> process_in(const checkpoint::Outcome& outcome, pid_t inner) {
  const auto pids = std::ranges::find(outcome.processes, inner, &checkpoint::PidPair::inner);
  const auto facts = pids == outcome.processes.end() ? fail("none") : facts_of(pids->outer);
  return facts ? std::optional(facts->ref) : std::nullopt;
}

void renew_registrations(Job& job, const checkpoint::Outcome& outcome) {
  for (Registration registration : job.life.saved_registrations) {
    registration.process = process_in(outcome, registration.process.pid).value_or(ProcessRef());
    // By the pipe that it was, and not by what the process has at that number now.
    if (auto& pipe = registration.pipe) {
      const auto remade = std::ranges::find(outcome.pipes, fmt::format("pipe:[{}]", pipe->inode),
                                            &checkpoint::RemadePipe::name);
      if (remade != outcome.pipes.end()) {
        pipe = {pipe->number, remade->device, remade->inode};
      }
    }
    job.life.attempt.registrations.push_back(registration);
  }
}

Status take_leader(Node& node, Job& job, const std::optional<ProcessRef>& init,
                   const std::optional<ProcessRef>& leader) {
  Fd process = leader ? reopen(*leader) : Fd();
  if (!init || !process) {
    return fail("its first process is not there");
  }
  TRY(node.sampler->mark_leader(job.group->id(), process.get()));
  job.init = reopen(*init);
  job.leader = std::move(process);
  job.life.attempt.init = init;
  job.life.attempt.leader = leader;
  job.record.pid = leader->pid;
  return {};
}

Limits ceiling_on(const Node& node, const Job& job) {
  return tightest(ceiling_for(node.settings.ceilings, job.life.origin.identity), job.life.imposed);
}

// An image that is newer than any we know of was made on another node, and so has the better totals.
void take_over_record(const Node& node, Job& job, const checkpoint::Outcome& outcome) {
  JobRecord& record = job.record;
  if (outcome.job && (!record.image || outcome.generation > record.image->generation) &&
      record.sharing.saving.key) {
    job.life.earlier_runs = record.usage = outcome.job->usage;
    job.life.saved_registrations.clear();
    record.restarts = outcome.job->restarts;
    std::ignore = grant_afresh(node, job);
  } else if (outcome.job && job.life.earlier_runs && !job.life.earlier_runs->cpu) {
    // Its node was lost under it, and all that it did since the image with it.
    job.life.earlier_runs = record.usage = outcome.job->usage;
    const Uncharged granted = job.life.terms ? job.life.terms->uncharged : record.uncharged;
    std::ignore = grant_afresh(node, job);
    record.uncharged = {std::min(record.uncharged.cpu, granted.cpu),
                        std::min(record.uncharged.wall, granted.wall)};
  }
  ++record.restarts;
  record.image = {outcome.generation, outcome.time, outcome.size};
}

void note_restore(Node& node, Job& job, const checkpoint::Outcome& outcome) {
  const std::string message =
      fmt::format("it goes on from its checkpoint of {}", format_local_time(outcome.time));
  note(node, job,
       {.action = "restore",
        .rule = "checkpoint",
        .message = message,
        .evidence = {fact("generation", outcome.generation)}});
  job.notices.push_back(fmt::format("job {}: {}", job.record.id.text, message));
  for (const std::string& notice : outcome.notices) {
    note(node, job, {.action = "notice", .rule = "checkpoint", .message = notice});
    job.notices.push_back(notice);
  }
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
  JobPaths& now = job.life.origin.paths;
  const auto keep = [&](auto stream, std::string_view verb) {
    if (then.*stream && std::exchange(now.*stream, then.*stream) != then.*stream) {
      job.notices.push_back(fmt::format("it goes on {} {}, as it did before", verb, *(then.*stream)));
    }
  };
  keep(&JobPaths::input, "reading");
  keep(&JobPaths::output, "writing to");
  keep(&JobPaths::error, "writing its errors to");
  now.error = then.output ? then.error : now.error;
  job.record.output = now.output;
}

void after_restore(Node& node, const JobPtr& job, const checkpoint::Outcome& outcome,
                   const std::function<void()>& launch) {
  const bool revived = outcome.generation > 0 && job->record.sharing.saving.by == SavedBy::kCriu;
  job->life.restores_by_force = false;
  Status taken = outcome.error ? fail("{}", *outcome.error) : Status();
  if (taken && revived) {
    taken = take_leader(node, *job, process_in(outcome, checkpoint::kInitPid),
                        process_in(outcome, outcome.leader));
  }
  if (!taken) {
    const auto& terms = job->life.terms;
    const bool may_be_saved =
        terms ? terms->generation > 0 : job->record.image || job->record.sharing.saving.key;
    const std::string_view what =
        may_be_saved ? "the job cannot be restored" : "it cannot be made checkpointable";
    abandon_start(node, job,
                  Refusal{.message = fmt::format("{}: {}", what, cause_of_failure(*job, taken.error()))});
    return;
  }
  if (outcome.generation > 0) {
    take_over_record(node, *job, outcome);
    note_restore(node, *job, outcome);
  }
  if (revived) {
    keep_its_files(*job, outcome.job.value_or(checkpoint::JobSoFar()).paths);
    renew_registrations(*job, outcome);
    start_clock(node, *job);
    const bool has_spare_room = job->life.limits_in_flux = limits_while_starting(*job) != job->record.limits;
    begin(node, job);
    if (has_spare_room) {
      restore_limits(node, job);
    }
  } else {
    launch();
  }
}

}  // namespace

bool starts_by_errand(const Job& job) {
  return may_have_image(job) || job.record.sharing.saving.by == SavedBy::kCriu;
}

bool may_have_image(const Job& job) {
  const Saving& saving = job.record.sharing.saving;
  return job.record.image || saving.key || saving.directory;
}

Limits limits_while_starting(const Job& job) {
  constexpr Bytes kMemoryForCriu = mebibytes(64);
  constexpr int64_t kTasksForCriu = 16;
  Limits limits = job.record.limits;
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

void restore_or_launch(Node& node, const JobPtr& job, const std::function<void()>& launch) {
  const auto done = [&node, job, launch](const checkpoint::Outcome& outcome) {
    after_restore(node, job, outcome, launch);
  };
  if (rejoin_errand(node, job, done)) {
    return;
  }
  if (!job->namespaces) {
    done({.error = "the namespaces of its caller went away while the agent was down"});
    return;
  }
  checkpoint::Order order = order_for(node, checkpoint::Task::kRestore, *job);
  const JobPaths& paths = job->life.origin.paths;
  const std::array files{paths.input, paths.output, paths.error ? paths.error : paths.output};
  order.streams = relayed_streams(job->life.origin);
  order.streams.resize(files.size());
  for (size_t stream = 0; stream < files.size(); ++stream) {
    order.streams[stream] = files.at(stream).value_or(order.streams[stream]);
  }
  run_errand(node, job, order, done);
}

Status check_has_time_left(const Node& node, const Job& job, const Uncharged& used) {
  const Limits ceiling = ceiling_on(node, job);
  for (const auto& [option, total, most] : {std::tuple("cpu-time", used.cpu, ceiling.cpu_time),
                                            std::tuple("wall-time", used.wall, ceiling.wall_time)}) {
    if (most && total >= *most) {
      return fail("job {} has used all of the site's ceiling of {} on --{}, so it cannot go on",
                  job.record.public_id().text, format_duration(*most), option);
    }
  }
  return {};
}

Status grant_afresh(const Node& node, Job& job) {
  const Limits ceiling = ceiling_on(node, job);
  const Usage used = job.life.earlier_runs.value_or(Usage());
  const auto uncharged = [&](std::optional<Duration> total, auto limit) {
    const Duration most = (ceiling.*limit).value_or(Duration::max());
    return std::clamp(most - (job.record.limits.*limit).value_or(Duration(0)), Duration(0),
                      total.value_or(Duration(0)));
  };
  job.record.uncharged = {uncharged(used.cpu, &Limits::cpu_time), uncharged(used.wall, &Limits::wall_time)};
  // A move from node to node grants nothing.
  if (const auto& terms = job.life.terms) {
    Uncharged& own = job.record.uncharged;
    own = {std::min(own.cpu, terms->uncharged.cpu), std::min(own.wall, terms->uncharged.wall)};
  }
  return check_has_time_left(node, job, {used.cpu.value_or(Duration(0)), used.wall.value_or(Duration(0))});
}

Status find_leader_under_init(Node& node, Job& job) {
  const pid_t init = job.life.attempt.leader.value_or(ProcessRef()).pid;
  const std::string children = read_file(fmt::format("/proc/{0}/task/{0}/children", init)).value_or("");
  // The oldest.
  const auto pids = split(children);
  if (pids.empty()) {
    return fail("its command did not start");
  }
  return take_leader(node, job, std::optional(job.life.attempt.leader),
                     TRY(facts_of(to_number<pid_t>(pids.front()).value_or(0))).ref);
}

void release_leader(Job& job) {
  Attempt& attempt = job.life.attempt;
  if (!attempt.wait_status && job.leader && pid_of(job.leader.get())) {
    if (const auto stat = ProcessStat::of(job.record.pid.value_or(0))) {
      attempt.wait_status = static_cast<int>(stat->number(ProcessStat::kExitCode));
    }
  }
  std::ignore = signal_process(job.init.get(), SIGTERM);
}

}  // namespace bridle
