#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/core/users.h"
#include "agent/launch/devices.h"
#include "agent/launch/guests.h"
#include "agent/launch/process_tree.h"
#include "agent/lifecycle/change_limits.h"
#include "agent/scheduling/admission.h"
#include "common/util/files.h"
#include "enforce/cgroup/inherited.h"
#include "enforce/policy/admission.h"

namespace bridle::agent {
namespace {

struct Adoptee {
  ProcessRef ref;
  cgroup::Position position;
  std::optional<uid_t> tree_owner;
  Credentials credentials;
  Identity identity;
  std::vector<std::string> command;
  bool caller_confined = false;
  Namespaces caller_namespaces;
};

Result<Adoptee> inspect_adoptee(const Core& core, const Caller& caller, int pidfd) {
  const auto facts = TRY(pid_of(pidfd).and_then(facts_of));
  const pid_t pid = facts.ref.pid;
  if (pid == 1 || pid == getpid() || facts.kernel_thread) {
    return fail("process {} ({}) is part of the system, and cannot be a job", pid, facts.name);
  }
  Adoptee adoptee{.ref = facts.ref};
  adoptee.position = TRY(core.layout.position_of(pid));
  adoptee.tree_owner = TRY(owner_of_tree(core.layout, facts.ref, adoptee.position));
  adoptee.credentials = TRY(owner_of(pid)).effective;
  adoptee.identity = identity_of(adoptee.credentials);
  const std::string command_line = TRY(read_file(fmt::format("/proc/{}/cmdline", pid)));
  for (const auto word : split(command_line, std::string_view("\0", 1))) {
    adoptee.command.emplace_back(word);
  }
  if (adoptee.command.empty()) {
    adoptee.command = {facts.name};
  }
  adoptee.caller_confined = TRY(confinement_of(caller.pid)).has_value();
  adoptee.caller_namespaces = TRY(namespaces_of(caller.pid));
  if (has_exited(pidfd) || caller.has_gone()) {
    return fail("process {} has ended", pid);
  }
  return adoptee;
}

Status check_adoptable(const Core& core, const Call& call, const Adoptee& adoptee) {
  const pid_t pid = adoptee.ref.pid;
  if (const Status allowed = may(core, call, Act::kAdopt, adoptee.tree_owner); !allowed) {
    return fail("process {}, or one beneath it, is not yours: {}", pid, allowed.error().message);
  }
  if (const JobPtr holder = core.jobs.holding(adoptee.position.unified)) {
    return fail("process {} is in job {} already, and no process is taken out of a job", pid,
                holder->record.id.text);
  }
  if (is_held_by_slurm(core.layout, adoptee.position)) {
    return fail(
        "process {} is in a job of Slurm's, and no process is taken out of a job; start it with `bridle run`",
        pid);
  }
  for (const auto& job : core.jobs.all()) {
    if (job->runtime.attempt.leader == adoptee.ref) {
      return fail("process {} is the first of job {} already", pid, job->record.id.text);
    }
  }
  return {};
}

Status adopt_into(Core& core, const Call& call, const JobId& id, const Adoptee& adoptee) {
  const JobPtr job = TRY(find_live_job(core, call, id));
  if (job->phase() != Phase::kRunning || !job->group) {
    return fail("job {} is not running, so it takes no process", id.text);
  }
  if (job->record.sharing.saving.by == SavedBy::kCriu) {
    return fail(
        "a checkpoint of job {} would leave process {} out, and a vacate would kill it; adopt it as a job of "
        "its own",
        id.text, adoptee.ref.pid);
  }
  const Limits around = limits_around(core, job);
  const Limits had = TRY(cgroup::limits_left_behind(adoptee.position, *job->group));
  if (tightest(around, had) != around) {
    return fail(
        "process {} has tighter limits than job {}, and would lose them; adopt it as a job of its own",
        adoptee.ref.pid, id.text);
  }
  const Fd origin = TRY(open_file(core.layout.directory(adoptee.position), O_RDONLY | O_DIRECTORY));
  if (!TRY(programs_shed(origin.get(), job->group->fd())).empty()) {
    return fail(
        "process {} has a device filter or another BPF program on its cgroup that job {} lacks; adopt it as "
        "a job of its own",
        adoptee.ref.pid, id.text);
  }
  const Adoption adoption{.root = adoptee.ref,
                          .origin = adoptee.position,
                          .caller = call.caller->credentials.uid,
                          .denied_devices = denied_devices(core.settings.devices, job->record.limits),
                          .keep_affinity = around.cores.empty()};
  core.workers.run(
      [adoption, group = job->group] { return move_tree(adoption, *group); },
      [&core, call, job, pid = adoptee.ref.pid](const Result<int64_t>& moved) {
        if (!moved) {
          call.refuse(moved.error());
          return;
        }
        note(core, *job,
             event_by(call, EventKind::kAdopt,
                      fmt::format("added process {} and those beneath it, {} in all", pid, *moved)));
        save_eventually(core, *job);
        call.reply(Accepted{.id = job->record.id, .state = job->record.state});
      });
  return {};
}

Status adopt_as_job(Scheduler& scheduler, const Call& call, const AdoptRequest& request,
                    const Adoptee& adoptee, Fd pidfd) {
  const auto job = std::make_shared<Job>();
  job->record.command = adoptee.command;
  job->leader = std::move(pidfd);
  job->runtime.attempt.leader = adoptee.ref;
  job->namespaces = adoptee.caller_namespaces;
  // The report is the caller's file, whoever owns the process.
  job->runtime.origin = {.way = WayIn::kAdopt,
                         .owner = call.caller->credentials,
                         .cgroups = adoptee.position,
                         .confined = adoptee.caller_confined,
                         .paths = {.report = request.report}};
  job->runtime.origin.namespaces = refs_of(job->namespaces);
  if (request.report && adoptee.caller_confined) {
    return fail(
        "--report cannot be written later for a caller that is confined; use `bridle wait --json` instead");
  }
  accept(scheduler,
         {.caller = call.caller->identity, .owner = adoptee.identity, .options = request.options, .job = job},
         [&scheduler, call](const Result<JobId>& id) {
           call.refuse_if(id.and_then(
               [&](const JobId& made) { return answer_when_started(scheduler.core, call, made); }));
         });
  return {};
}

Status check_adoption(const AdoptRequest& request) {
  TRY(validate(request.options));
  if (!request.options.environment.empty() || !request.options.limits.rlimits.empty()) {
    return fail(
        "--env and --rlimit apply when a process starts, so `adopt` cannot take them; `prlimit` can change "
        "an rlimit");
  }
  if (request.into && (request.options.limits != Limits() || request.options.name || request.report ||
                       request.options.sharing != Sharing())) {
    return fail("with --into the process takes the job's limits; change those with `bridle set`");
  }
  return !request.report || request.report->starts_with('/') ? Status()
                                                             : fail("a job's paths must be absolute");
}

}  // namespace

Status handle(Api& api, const Call& call, const AdoptRequest& request, Fd pidfd) {
  TRY(check_adoption(request));
  const int process = pidfd.get();
  api.core.queries.run(
      [&api, caller = call.caller, process] { return inspect_adoptee(api.core, *caller, process); },
      [&api, call, request, pidfd = std::move(pidfd)](const Result<Adoptee>& found) mutable {
        call.refuse_if(found.and_then([&](const Adoptee& adoptee) -> Status {
          TRY(check_adoptable(api.core, call, adoptee));
          return request.into ? adopt_into(api.core, call, *request.into, adoptee)
                              : adopt_as_job(api.scheduler, call, request, adoptee, std::move(pidfd));
        }));
      });
  return {};
}

}  // namespace bridle::agent
