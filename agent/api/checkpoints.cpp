#include "agent/api/api.h"
#include "agent/api/lookup.h"
#include "agent/checkpoint/images.h"
#include "agent/checkpoint/operations.h"
#include "agent/checkpoint/saving.h"
#include "agent/checkpoint/self_saving.h"
#include "agent/core/records.h"
#include "agent/launch/scratch.h"
#include "agent/lifecycle/finishing.h"
#include "common/text/sharing_text.h"
#include "common/util/cgroup_files.h"
#include "common/util/text.h"

namespace bridle::agent {
namespace {

// Long enough for a caller inside the job to have hung up.
constexpr auto kHangUpTime = std::chrono::milliseconds(20);

void answer_when_vacated(Core& core, const Call& call, const JobPtr& job) {
  observe(*job, {call.connection, [&core, call](const Job& changed) {
                   const bool gone = changed.settled || changed.phase() == Phase::kQueued;
                   if (gone) {
                     call.reply(JobReply{public_record(core, changed)});
                   }
                   return gone;
                 }});
}

void save_for_caller(Lifecycle& lifecycle, const Call& call, const JobPtr& job, const Verdict& verdict) {
  const auto answer = [&lifecycle, call, weak = std::weak_ptr(job)](const Status& saved) {
    const JobPtr same = weak.lock();
    if (!saved) {
      call.refuse({fmt::format("job {} was not checkpointed: {}", same->record.public_id().text,
                               saved.error().message)});
    } else if (same->runtime.vacated) {
      answer_when_vacated(lifecycle.core, call, same);
    } else {
      call.reply(JobReply{public_record(lifecycle.core, *same)});
    }
  };
  await_save(*job, {call.connection, answer});
  carry_out(lifecycle, verdict);
}

// For a job that has no processes: that is what a vacate wants, and it keeps the job from coming back.
Status answer_for_vacated(Lifecycle& lifecycle, const Call& call, const CheckpointRequest& request,
                          const JobPtr& job) {
  if (!job) {
    JobRecord record = TRY(stored_record(lifecycle.core, request.id.value_or(JobId())));
    if (record.state != JobState::kCheckpointed || !request.vacate) {
      return find_live_job(lifecycle.core, call, record.id).map([](const JobPtr& /*none*/) {});
    }
    call.reply(JobReply{std::move(record)});
  } else if (job->phase() == Phase::kQueued || job->phase() == Phase::kEnded) {
    if (request.vacate && job->phase() == Phase::kQueued) {
      conclude(lifecycle, job);
    }
    request.vacate ? answer_when_vacated(lifecycle.core, call, job)
                   : call.reply(JobReply{public_record(lifecycle.core, *job)});
  } else {
    call.reply(
        Refusal{.message = fmt::format("job {} is being vacated or restored", job->record.public_id().text),
                .retry = true});
  }
  return {};
}

void discard_unknown_key(Checkpoints& checkpoints, const Call& call, const DiscardRequest& request,
                         const std::string& directory) {
  const Namespaces host = host_namespaces(checkpoints.core.under_systemd).value_or(nullptr);
  checkpoint::Order order =
      base_order(checkpoints.core, checkpoint::Task::kRemove, call.caller->credentials, host);
  order.directory = directory;
  order.series = series_of_key(request.name);
  order.must_exist = true;
  run_operation(checkpoints, nullptr, order, [call, host](const checkpoint::Outcome& outcome) {
    outcome.error ? call.refuse({*outcome.error}) : call.reply(Done{});
  });
}

// A rank speaks for its whole job.
JobPtr callers_job(const Core& core, const Call& call) {
  const JobPtr job = core.jobs.holding(call.caller->cgroup);
  return job && is_step(*job) ? core.jobs.parent_of(*job) : job;
}

}  // namespace

Status handle(Api& api, const Call& call, const CheckpointRequest& request) {
  const JobPtr job = request.id ? TRY(find_job(api.core, call, *request.id)) : callers_job(api.core, call);
  if (!job && !request.id) {
    return Failure(Error{"this process is not inside a job", ESRCH});
  }
  if (!job || job->runtime.vacated) {
    return answer_for_vacated(api.lifecycle, call, request, job);
  }
  const std::string& id = job->record.public_id().text;
  const auto by = job->record.sharing.saving.by;
  if (!by || (request.confirm && by != SavedBy::kSignal)) {
    return Failure(Error{fmt::format("job {} was not started with --checkpoint{}", id,
                                     by ? " signal" : ", so it cannot be saved"),
                         ENOTSUP});
  }
  const Verdict verdict = verdict_of(call, job->record.id,
                                     request.vacate ? Action::kVacate : Action::kCheckpoint, "asked for it");
  if (job->phase() == Phase::kStarting) {
    call.reply(Refusal{.message = fmt::format("job {} is starting", id), .retry = true});
  } else if (request.confirm && job->is_active()) {
    confirm_own_save(api.checkpoints, job);
    call.reply(Done{});
  } else if (job->phase() != Phase::kRunning) {
    return fail("job {} is not running, so there is nothing to save", id);
  } else if (is_within(call.caller->cgroup, job->runtime.position.unified)) {
    call.reply(Done{});
    job->watches.asked_save =
        api.core.loop.after(kHangUpTime, [&api, verdict] { carry_out(api.lifecycle, verdict); });
  } else {
    save_for_caller(api.lifecycle, call, job, verdict);
  }
  return {};
}

Status handle(Api& api, const Call& call, const ImagesRequest& /*request*/) {
  JobList list;
  for (auto& stored : TRY(api.core.store.jobs_with_images())) {
    // The controller knows which image of a cluster's job is the present one.
    if (may(api.core, call, Act::kInspect, stored.record.uid) && !(api.link && stored.record.part_of)) {
      stored.record.history.clear();
      list.records.push_back(std::move(stored.record));
    }
  }
  call.reply(std::move(list));
  return {};
}

Status handle(Api& api, const Call& call, const DiscardRequest& request) {
  TRY(check_paths({request.directory}));
  TRY(check_key(request.name));
  const auto by_key = [&](const JobRecord& record) {
    return record.uid == call.caller->identity.uid && record.sharing.saving.key == request.name;
  };
  const auto by_id = [&](const JobRecord& record) { return record.id.text == request.name; };
  JobPtr job = TRY(job_with_image(api.core, by_key));
  job = job ? job : TRY(job_with_image(api.core, by_id));
  if (job) {
    TRY(may(api.core, call, Act::kKill, job->record.uid));
    if (api.link && job->record.part_of) {
      return fail(
          "that is a part of job {0}, which may need its images; `bridle checkpoints rm {0}` removes them",
          job->record.part_of->text);
    }
    discard_image(
        api.checkpoints, job, event_by(call, EventKind::kEnd, "removed its checkpoint"),
        [call](const Status& discarded) { discarded ? call.reply(Done{}) : call.refuse(discarded.error()); });
    return {};
  }
  for (const auto& live : api.core.jobs.all()) {
    if (by_key(live->record) || by_id(live->record)) {
      return fail("job {0} is live; end it first with `bridle kill {0}`", live->record.id.text);
    }
  }
  if (api.link && !request.directory && is_cluster_id({request.name})) {
    api.link->remote.ask(call, request);
    return {};
  }
  const auto directory = request.directory ? request.directory : api.core.settings.checkpoint.directory;
  if (!directory) {
    return fail("there is no checkpoint {}; `bridle checkpoints ls` lists them", quote(request.name));
  }
  discard_unknown_key(api.checkpoints, call, request, *directory);
  return {};
}

}  // namespace bridle::agent
