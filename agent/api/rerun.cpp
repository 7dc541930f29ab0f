// Running a job again that has stopped: `restore` and `requeue`.
#include "agent/api/call.h"
#include "agent/api/lookup.h"
#include "agent/checkpoints/images.h"
#include "common/base/unit_text.h"
#include "enforce/policy/admission.h"

namespace bridle {
namespace {

Result<JobPtr> stopped_job(Node& node, const JobRecord& record, bool needs_image) {
  const std::string& id = record.id.text;
  if (record.part_of) {
    return fail("job {} is a part of job {}; {} that", id, record.part_of->text,
                needs_image ? "restore" : "requeue");
  }
  if (needs_image && !record.image) {
    return fail("job {} has no checkpoint; `bridle checkpoints ls` lists those that have", id);
  }
  auto stored = TRY(node.store.job_to_run_again(record.id));
  if (!stored) {
    return fail(
        "job {} cannot be run again: the agent keeps how to start only a job of `bridle run --detach`, and "
        "for {} or until its owner's share of the store is full; start it anew",
        id, format_duration(kKeptForReruns));
  }
  const auto job = std::make_shared<Job>();
  job->record = std::move(stored->record);
  job->life = TRY(decode_life(stored->life));
  unshelve(*job);
  return job;
}

// The site's ceilings are checked when it is admitted.
Result<JobOptions> options_to_go_on_with(const Node& node, const Call& call, Job& job, const Limits& change) {
  JobOptions options{job.record.name, job.record.limits, job.life.origin.environment, job.record.sharing};
  if (options.limits.stop_at <= time_now()) {
    options.limits.stop_at.reset();
  }
  const Bounds bounds{.imposed = job.life.imposed,
                      .may_exceed = may(node, call, Act::kExceedCeiling).has_value()};
  options.limits = TRY(amend(options.limits, change, bounds, false, time_now()));
  if (call.caller->identity.uid != job.record.uid) {
    impose(job.life.imposed, change);
  }
  return options;
}

// An operator lends the job neither a place nor namespaces. A guest's old place has gone with Slurm's job.
Status apply_for_owner(Node& node, const Call& call, Application application, const Origin& before,
                       Launch launch) {
  Job& job = *application.job;
  if (before.guest) {
    return fail("job {} ran under Slurm, so only its owner can say where it goes on", job.record.id.text);
  }
  job.namespaces = TRY(host_namespaces(node.under_systemd));
  job.life.origin.namespaces = refs_of(job.namespaces);
  job.life.origin.session_groups = before.session_groups;
  job.life.origin.has_device_filter = before.has_device_filter;
  job.launch = std::make_unique<Launch>(std::move(launch));
  return apply_for_job(node, call, std::move(application));
}

Status run_again(Node& node, const Call& call, const RestoreRequest& request, bool needs_image) {
  TRY(check_paths({request.output, request.default_output_directory}));
  const JobPtr live = TRY(find_job(node, call, request.id, Act::kRunAgain));
  const JobRecord record = TRY(stored_record(node, request.id));
  const bool by_owner = call.caller->identity.uid == record.uid;
  if (request.output && !by_owner) {
    return fail("job {}'s files are opened as {}, so only they may name one with --output; leave it out",
                request.id.text, record.user);
  }
  if (TRY(node.store.job_with_token(record.uid, request.token)) == request.id ||
      (live && live->record.comes_back && request.limits == Limits() && !request.force)) {
    return answer_when_started(node, call, request.id);
  }
  if (live) {
    call.reply(
        Refusal{.message = fmt::format("job {} is {} already", request.id.text, word_for(live->record.state)),
                .retry = !live->is_active() && live->phase() != Phase::kQueued});
    return {};
  }
  const JobPtr job = TRY(stopped_job(node, record, needs_image));
  Launch launch = TRY(node.store.launch(request.id).and_then(decode_launch));
  JobOptions options = TRY(options_to_go_on_with(node, call, *job, request.limits));
  job->life.restores_by_force = request.force;
  const Origin before = job->life.origin;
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
    application.events.push_back(act_of(call, record.image ? "release" : "requeue",
                                        !record.image ? "requeued it"
                                        : request.limits != Limits()
                                            ? "asked for it to be restored with new limits"
                                            : "asked for it to be restored"));
  }
  job->life.origin = {.way = WayIn::kSpawn,
                      .owner = by_owner ? call.caller->credentials : before.owner,
                      .cgroups = before.cgroups,
                      .paths = before.paths};
  job->life.origin.paths.output = request.output ? request.output : before.paths.output;
  if (!by_owner) {
    return apply_for_owner(node, call, std::move(application), before, std::move(launch));
  }
  apply_as_caller(node, call, std::move(application), std::move(launch.environment));
  return {};
}

}  // namespace

Status handle(Node& node, const Call& call, const RestoreRequest& request) {
  return run_again(node, call, request, true);
}

// One token serves all the jobs of a batch, and the store wants another for each.
Status handle(Node& node, const Call& call, const RequeueRequest& request) {
  return run_again(node, call,
                   {.id = request.id, .token = fmt::format("{}/{}", request.token, request.id.text)}, false);
}

}  // namespace bridle
