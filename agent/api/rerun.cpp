// Running a job again that has stopped: `restore` and `requeue`.
#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/checkpoint/images.h"
#include "agent/core/records.h"
#include "agent/guards/slice_bus.h"
#include "common/text/unit_text.h"
#include "enforce/policy/admission.h"

namespace bridle::agent {
namespace {

Result<JobPtr> stopped_job(Core& core, const JobRecord& record, bool needs_image) {
  const std::string& id = record.id.text;
  if (record.part_of) {
    return fail("job {} is a part of job {}; {} that", id, record.part_of->text,
                needs_image ? "restore" : "requeue");
  }
  if (needs_image && !record.image) {
    return fail("job {} has no checkpoint; `bridle checkpoints ls` lists those that have", id);
  }
  auto stored = TRY(core.store.job_to_run_again(record.id));
  if (!stored) {
    return fail(
        "job {} cannot be run again: the agent keeps how to start only a job of `bridle run --detach`, and "
        "for {} or until its owner's share of the store is full; start it anew",
        id, format_duration(kKeptForReruns));
  }
  const auto job = std::make_shared<Job>();
  job->record = std::move(stored->record);
  job->runtime = TRY(decode<RuntimeState>(stored->runtime));
  prepare_rerun(*job);
  return job;
}

// The site's ceilings are checked when it is admitted.
Result<JobOptions> options_to_go_on_with(const Core& core, const Call& call, Job& job, const Limits& change) {
  JobOptions options{job.record.name, job.record.limits, job.runtime.origin.environment, job.record.sharing};
  if (options.limits.stop_at <= time_now()) {
    options.limits.stop_at.reset();
  }
  const Bounds bounds{.imposed = job.runtime.imposed,
                      .may_exceed = may(core, call, Act::kExceedCeiling).has_value()};
  options.limits = TRY(amend(options.limits, change, bounds, false, time_now()));
  if (call.caller->identity.uid != job.record.uid) {
    impose(job.runtime.imposed, change);
  }
  return options;
}

// An operator lends the job neither a place nor namespaces. A guest's old place has gone with Slurm's job.
Status apply_for_owner(Scheduler& scheduler, const Call& call, Application application, const Origin& before,
                       Launch launch) {
  Job& job = *application.job;
  if (before.guest) {
    return fail("job {} ran under Slurm, so only its owner can say where it goes on", job.record.id.text);
  }
  job.namespaces = TRY(host_namespaces(scheduler.core.under_systemd));
  job.runtime.origin.namespaces = refs_of(job.namespaces);
  job.runtime.origin.session_groups = before.session_groups;
  job.runtime.origin.has_device_filter = before.has_device_filter;
  job.start.launch = std::make_unique<Launch>(std::move(launch));
  return apply_for_job(scheduler, call, std::move(application));
}

Status run_again(Scheduler& scheduler, const Call& call, const RestoreRequest& request, bool needs_image) {
  TRY(check_paths({request.output, request.default_output_directory}));
  const JobPtr live = TRY(find_job(scheduler.core, call, request.id));
  const JobRecord record = TRY(stored_record(scheduler.core, request.id));
  const bool by_owner = call.caller->identity.uid == record.uid;
  if (request.output && !by_owner) {
    return fail("job {}'s files are opened as {}, so only they may name one with --output; leave it out",
                request.id.text, record.user);
  }
  if (TRY(scheduler.core.store.job_with_token(record.uid, request.token)) == request.id ||
      (live && live->record.comes_back && request.limits == Limits() && !request.force)) {
    return answer_when_started(scheduler.core, call, request.id);
  }
  if (live) {
    call.reply(
        Refusal{.message = fmt::format("job {} is {} already", request.id.text, word_for(live->record.state)),
                .retry = !live->is_active() && live->phase() != Phase::kQueued});
    return {};
  }
  const JobPtr job = TRY(stopped_job(scheduler.core, record, needs_image));
  Launch launch = TRY(scheduler.core.store.launch(request.id).and_then(decode<Launch>));
  JobOptions options = TRY(options_to_go_on_with(scheduler.core, call, *job, request.limits));
  job->runtime.restores_by_force = request.force;
  const Origin before = job->runtime.origin;
  if (request.output && before.paths.output) {
    return fail("job {} goes on writing to {}; --output is for a job that wrote to a terminal or a pipe",
                request.id.text, *before.paths.output);
  }
  Application application{.caller = call.caller->identity,
                          .owner = by_owner ? call.caller->identity : before.identity,
                          .token = request.token,
                          .options = std::move(options),
                          .default_output_directory = by_owner && request.default_output_directory
                                                          ? request.default_output_directory
                                                          : job->record.directory,
                          .job = job};
  if (!needs_image || request.limits != Limits() || !by_owner) {
    application.events.push_back(event_by(call, record.image ? EventKind::kRelease : EventKind::kRequeue,
                                          !record.image ? "requeued it"
                                          : request.limits != Limits()
                                              ? "asked for it to be restored with new limits"
                                              : "asked for it to be restored"));
  }
  job->runtime.origin = {.way = WayIn::kSpawn,
                         .owner = by_owner ? call.caller->credentials : before.owner,
                         .cgroups = before.cgroups,
                         .paths = before.paths};
  job->runtime.origin.paths.output = request.output ? request.output : before.paths.output;
  if (!by_owner) {
    return apply_for_owner(scheduler, call, std::move(application), before, std::move(launch));
  }
  apply_as_caller(scheduler, call, std::move(application), std::move(launch.environment));
  return {};
}

}  // namespace

Status handle(Api& api, const Call& call, const RestoreRequest& request) {
  return run_again(api.scheduler, call, request, true);
}

// One token serves all the jobs of a batch, and the store wants another for each.
Status handle(Api& api, const Call& call, const RequeueRequest& request) {
  if (request.only_failed && !TRY(find_job(api.core, call, request.id)) &&
      TRY(stored_record(api.core, request.id)).has_succeeded()) {
    return fail("job {} has succeeded; leave out --failed to run it again", request.id.text);
  }
  return run_again(api.scheduler, call,
                   {.id = request.id,
                    .token = fmt::format("{}/{}", request.token, request.id.text),
                    .limits = request.limits},
                   false);
}

}  // namespace bridle::agent
