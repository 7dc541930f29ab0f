#include <algorithm>

#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/checkpoint/images.h"
#include "agent/core/users.h"
#include "agent/launch/guests.h"
#include "agent/scheduling/admission.h"
#include "checkpoint/formats/formats.h"
#include "common/util/text.h"

namespace bridle::agent {
namespace {

constexpr size_t kLongestToken = 64;
constexpr size_t kLongestMessage = 8192;

Status check_request(const RunRequest& request) {
  if (request.command.empty()) {
    return fail("there is no command to run");
  }
  if (request.token.size() > kLongestToken) {
    return fail("the request's token is longer than {} bytes", kLongestToken);
  }
  const JobPaths& paths = request.paths;
  TRY(check_paths({request.directory, request.default_output_directory, paths.input, paths.output,
                   paths.error, paths.report, request.options.sharing.saving.directory}));
  if (request.relayed.size() > 3) {
    return fail("a job has only three standard streams");
  }
  return validate(request.options);
}

Status inspect_spawn(const Caller& caller, std::vector<std::string> environment, Job& job) {
  if (const auto confinement = TRY(confinement_of(caller.pid))) {
    return fail(
        "a job that the agent starts would escape what confines its caller ({}); run it in the foreground "
        "without --checkpoint, with `nohup` and `&` if need be",
        *confinement);
  }
  Launch launch{.environment = std::move(environment)};
  launch.surroundings = TRY(surroundings_of(caller.pid));
  job.start.launch = std::make_unique<Launch>(std::move(launch));
  return {};
}

Status inspect_attach(const Caller& caller, Job& job) {
  const auto pid = pid_of(job.leader.get());
  const auto child = pid.and_then(facts_of);
  if (!child) {
    return fail_with_code(ESRCH, "the request came without a live process");
  }
  const uid_t uid = caller.credentials.uid;
  if (child->parent != caller.pid || (uid != 0 && TRY(owner_of(*pid)).effective.uid != uid)) {
    return fail("process {} is not the caller's own child; use `bridle adopt` for it", *pid);
  }
  job.runtime.attempt.leader = child->ref;
  job.runtime.origin.foreground = caller.process;
  job.runtime.origin.confined = TRY(confinement_of(caller.pid)).has_value();
  return {};
}

// For a start that comes later, with no caller there.
Status inspect_for_later(const Core& core, Job& job) {
  Origin& origin = job.runtime.origin;
  origin.private_namespaces = std::ranges::any_of(origin.namespaces, [&](const NamespaceRef& space) {
    return space.inode != namespace_inode(1, space.kind) &&
           (core.under_systemd || space.inode != namespace_inode(getpid(), space.kind));
  });
  if (const auto account = origin.owner.uid == 0 ? std::nullopt : TRY(find_account(origin.owner.uid))) {
    origin.session_groups = origin.owner.groups;
    origin.session_groups.push_back(origin.owner.gid);
    std::erase_if(origin.session_groups,
                  [&](gid_t group) { return std::ranges::count(account->groups, group) > 0; });
  }
  return {};
}

// On a worker, while nothing else has the job.
Status inspect(const Core& core, const Caller& caller, std::vector<std::string> environment, Job& job) {
  TRY(caller.named);
  Origin& origin = job.runtime.origin;
  const bool spawn = origin.way == WayIn::kSpawn;
  TRY(spawn ? inspect_spawn(caller, std::move(environment), job) : inspect_attach(caller, job));
  origin.cgroups = TRY(core.layout.position_of(spawn ? caller.pid : job.runtime.attempt.leader->pid));
  origin.device_cgroup = is_in_slurm_job(origin.cgroups) ? device_cgroup_of(caller.pid) : std::nullopt;
  if (!origin.confined) {
    job.namespaces = TRY(namespaces_of(caller.pid));
    origin.namespaces = refs_of(job.namespaces);
  }
  TRY(spawn ? inspect_for_later(core, job) : Status());
  // A set-user-ID program that it has become since it connected may have raised its own limits.
  if (const uid_t uid = caller.credentials.uid; uid != 0 && TRY(owner_of(caller.pid)).effective.uid != uid) {
    return fail("the process that connected is no longer that user's");
  }
  // Or else all that may have been read of a stranger with the same pid.
  if (caller.has_gone() || (!spawn && has_exited(job.leader.get()))) {
    return fail_with_code(ESRCH, "the process ended before its job began");
  }
  return {};
}

// A repeated request must not be told to release a process other than the one that its job holds.
Status check_same_process(const Core& core, const JobId& id, const std::optional<ProcessRef>& child) {
  const JobPtr job = core.jobs.find(id);
  if (child && (!job || job->runtime.attempt.leader != child)) {
    return fail("job {0} ended before its command started; `bridle why {0}` says how", id.text);
  }
  return {};
}

// Until it is back where it came from, its cgroups would be taken for its caller's.
bool is_being_given_back(const Core& core, int pidfd) {
  return std::ranges::any_of(core.jobs.unqueued(), [&](const JobPtr& job) {
    const auto& leader = job->runtime.attempt.leader;
    return job->phase() == Phase::kClearing && leader && pid_of(pidfd) == leader->pid;
  });
}

// With --resume, a job that this node has checkpointed under the key goes on under its own id.
Result<JobPtr> job_for(Core& core, const Call& call, const RunRequest& request) {
  const Saving& saving = request.options.sharing.saving;
  const auto directory = saving.directory ? saving.directory : core.settings.checkpoint.directory;
  if (request.portable && !directory) {
    return fail("its images would be in {}, which other nodes cannot read; give a shared --checkpoint-dir",
                core.instance.state_directory);
  }
  const JobPtr job =
      !saving.key || !request.spawn ? nullptr : TRY(job_with_image(core, [&](const JobRecord& record) {
        return !record.part_of && record.uid == call.caller->identity.uid &&
               record.sharing.saving.key == saving.key;
      }));
  if (!job) {
    return std::make_shared<Job>();
  }
  if (const auto& place = job->record.sharing.saving.directory; place != directory) {
    return fail("the checkpoint {} is in {}; look for it there, or remove it with `bridle checkpoints rm`",
                quote(*saving.key), place.value_or("the agent's own directory"));
  }
  if (const JobRecord& saved = job->record;
      saved.sharing.saving.by == SavedBy::kCriu &&
      (saved.command != request.command || saved.directory != request.directory)) {
    return fail("{}",
                checkpoint::another_jobs_key({.command = saved.command, .directory = saved.directory},
                                             {.command = request.command, .directory = request.directory}));
  }
  prepare_rerun(*job);
  return job;
}

}  // namespace

Status apply_for_job(Scheduler& scheduler, const Call& call, Application application) {
  const auto child = application.job->runtime.attempt.leader;
  const auto answer = [&scheduler, call, child](const JobId& id) {
    return check_same_process(scheduler.core, id, child).and_then([&] {
      return answer_when_started(scheduler.core, call, id);
    });
  };
  // Before its place is looked for: the child of a repeated request is inside its own job by now.
  if (const auto earlier =
          TRY(scheduler.core.store.job_with_token(application.owner.uid, application.token))) {
    return answer(*earlier);
  }
  const JobPtr holder = scheduler.core.jobs.holding(application.job->runtime.origin.cgroups.unified);
  if (child && holder && holder->runtime.attempt.leader == child) {
    return fail("that process is the first of job {}", holder->record.id.text);
  }
  accept(scheduler, std::move(application),
         [call, answer](const Result<JobId>& id) { call.refuse_if(id.and_then(answer)); });
  return {};
}

void apply_as_caller(Scheduler& scheduler, const Call& call, Application application,
                     std::vector<std::string> environment) {
  const JobPtr job = application.job;
  scheduler.core.queries.run(
      [&scheduler, caller = call.caller, job, environment = std::move(environment)]() mutable {
        return inspect(scheduler.core, *caller, std::move(environment), *job);
      },
      [&scheduler, call, application = std::move(application)](const Status& inspected) mutable {
        if (!inspected) {
          call.reply(Refusal{.message = inspected.error().message, .retry = inspected.error().code == ESRCH});
        } else if (scheduler.core.stopping) {
          call.reply(Refusal{.message = "the agent is stopping", .retry = true});
        } else {
          call.refuse_if(apply_for_job(scheduler, call, std::move(application)));
        }
      });
}

Status handle(Api& api, const Call& call, RunRequest request, Fd pidfd) {
  TRY(check_request(request));
  if (!request.spawn && is_being_given_back(api.core, pidfd.get())) {
    call.reply(Refusal{.message = "an earlier start of that process is being undone", .retry = true});
    return {};
  }
  const JobPtr job = TRY(job_for(api.core, call, request));
  if (request.portable && !api.core.settings.checkpoint.key_file) {
    job->start.notices.emplace_back(
        "only this node can restore the job, since the site has no key_file in [checkpoint]");
  }
  job->record.command = std::move(request.command);
  job->record.directory = request.directory;
  job->runtime.origin = {
      .way = request.spawn ? WayIn::kSpawn : WayIn::kAttach,
      .owner = call.caller->credentials,
      .paths = request.paths,
      .relay = request.spawn && !request.relayed.empty() ? std::optional(call.caller->process) : std::nullopt,
      .relayed = request.relayed};
  job->leader = request.spawn ? Fd() : std::move(pidfd);
  if (!request.spawn && !job->leader) {
    return fail("the request came without a process");
  }
  Application application{
      .caller = call.caller->identity,
      .owner = call.caller->identity,
      .token = request.token,
      .options = std::move(request.options),
      .default_output_directory = request.spawn ? request.default_output_directory : std::nullopt,
      .job = job,
      .has_patterns = request.spawn};
  apply_as_caller(api.scheduler, call, std::move(application), std::move(request.environment));
  return {};
}

Status handle(Api& api, const Call& call, const ExecFailedRequest& request) {
  const JobPtr job = TRY(find_live_job(api.core, call, request.id));
  const auto& foreground = job->runtime.origin.foreground;
  if (!foreground || foreground->pid != call.caller->pid) {
    return fail("only the `bridle run` of job {} can say that it did not start", request.id.text);
  }
  if (!job->runtime.attempt.end_reason) {
    job->runtime.attempt.end_reason = EndReason::kLaunchFailed;
    note(api.core, *job,
         {.action = EventKind::kEnd,
          .rule = Rule::kLaunch,
          .message = request.message.substr(0, kLongestMessage)});
    save_eventually(api.core, *job);
  }
  call.reply(Done{});
  return {};
}

}  // namespace bridle::agent
