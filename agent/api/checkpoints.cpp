#include "agent/api/call.h"
#include "agent/api/lookup.h"
#include "agent/checkpoints/errands.h"
#include "agent/checkpoints/images.h"
#include "agent/checkpoints/saving.h"
#include "agent/checkpoints/self_saving.h"
#include "agent/cluster/link.h"
#include "agent/cluster/scratch.h"
#include "agent/jobs/finishing.h"
#include "agent/jobs/ledger.h"
#include "agent/jobs/lifecycle.h"
#include "common/base/cgroup_files.h"
#include "common/base/text.h"

namespace bridle {
namespace {

// Long enough for a caller inside the job to have hung up.
constexpr auto kHangUpTime = std::chrono::milliseconds(20);

void answer_when_vacated(Node& node, const Call& call, const JobPtr& job) {
  observe(*job, {call.connection, [&node, call](const Job& changed) {
                   const bool gone = changed.settled || changed.phase() == Phase::kQueued;
                   if (gone) {
                     call.reply(JobReply{public_record(node, changed)});
                   }
                   return gone;
                 }});
}

void save_for_caller(Node& node, const Call& call, const JobPtr& job, const Verdict& verdict) {
  const auto answer = [&node, call, weak = std::weak_ptr(job)](const Status& saved) {
    const JobPtr same = weak.lock();
    if (!saved) {
      call.refuse({fmt::format("job {} was not checkpointed: {}", same->record.public_id().text,
                               saved.error().message)});
    } else if (same->life.vacated) {
      answer_when_vacated(node, call, same);
    } else {
      call.reply(JobReply{public_record(node, *same)});
    }
  };
  await_save(*job, {call.connection, answer});
  carry_out(node, verdict);
}

// For a job that has no processes: that is what a vacate wants, and it keeps the job from coming back.
Status answer_for_vacated(Node& node, const Call& call, const CheckpointRequest& request, const JobPtr& job) {
  if (!job) {
    JobRecord record = TRY(stored_record(node, request.id.value_or(JobId())));
    if (record.state != JobState::kCheckpointed || !request.vacate) {
      return find_live_job(node, call, record.id, Act::kSuspend).map([](const JobPtr& /*none*/) {});
    }
    call.reply(JobReply{std::move(record)});
  } else if (job->phase() == Phase::kQueued || job->phase() == Phase::kEnded) {
    if (request.vacate && job->phase() == Phase::kQueued) {
      conclude(node, job);
    }
    request.vacate ? answer_when_vacated(node, call, job) : call.reply(JobReply{public_record(node, *job)});
  } else {
    call.reply(
        Refusal{.message = fmt::format("job {} is being vacated or restored", job->record.public_id().text),
                .retry = true});
  }
  return {};
}

void discard_unknown_key(Node& node, const Call& call, const DiscardRequest& request,
                         const std::string& directory) {
  const Namespaces host = host_namespaces(node.under_systemd).value_or(nullptr);
  checkpoint::Order order = base_order(node, checkpoint::Task::kRemove, call.caller->credentials, host);
  order.directory = directory;
  order.series = series_of_key(request.name);
  order.must_exist = true;
  run_errand(node, nullptr, order, [call, host](const checkpoint::Outcome& outcome) {
    outcome.error ? call.refuse({*outcome.error}) : call.reply(Done{});
  });
}

}  // namespace

Status handle(Node& node, const Call& call, const CheckpointRequest& request) {
  const JobPtr job = request.id ? TRY(find_job(node, call, *request.id, Act::kSuspend))
                                : node.jobs.holding(call.caller->cgroup);
  if (!job && !request.id) {
    return Failure(Error{"this process is not inside a job", ESRCH});
  }
  if (!job || job->life.vacated) {
    return answer_for_vacated(node, call, request, job);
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
    confirm_own_save(node, job);
    call.reply(Done{});
  } else if (job->phase() != Phase::kRunning) {
    return fail("job {} is not running, so there is nothing to save", id);
  } else if (is_within(call.caller->cgroup, job->life.position.unified)) {
    call.reply(Done{});
    job->watches.asked_save = node.loop.after(kHangUpTime, [&node, verdict] { carry_out(node, verdict); });
  } else {
    save_for_caller(node, call, job, verdict);
  }
  return {};
}

Status handle(Node& node, const Call& call, const ImagesRequest& /*request*/) {
  JobList list;
  for (auto& stored : TRY(node.store.jobs_with_images())) {
    // The controller knows which image of a cluster's job is the present one.
    if (may(node, call, Act::kInspect, stored.record.uid) && !(node.link && stored.record.part_of)) {
      stored.record.history.clear();
      list.records.push_back(std::move(stored.record));
    }
  }
  call.reply(std::move(list));
  return {};
}

Status handle(Node& node, const Call& call, const DiscardRequest& request) {
  TRY(check_paths({request.directory}));
  TRY(check_key(request.name));
  const auto by_key = [&](const JobRecord& record) {
    return record.uid == call.caller->identity.uid && record.sharing.saving.key == request.name;
  };
  const auto by_id = [&](const JobRecord& record) { return record.id.text == request.name; };
  JobPtr job = TRY(shelved_job(node, by_key));
  job = job ? job : TRY(shelved_job(node, by_id));
  if (job) {
    TRY(may(node, call, Act::kKill, job->record.uid));
    if (node.link && job->record.part_of) {
      return fail(
          "that is a part of job {0}, which may need its images; `bridle checkpoints rm {0}` removes them",
          job->record.part_of->text);
    }
    discard_image(node, job, act_of(call, "end", "removed its checkpoint"), [call](const Status& discarded) {
      discarded ? call.reply(Done{}) : call.refuse(discarded.error());
    });
    return {};
  }
  for (const auto& live : node.jobs.all()) {
    if (by_key(live->record) || by_id(live->record)) {
      return fail("job {0} is live; end it first with `bridle kill {0}`", live->record.id.text);
    }
  }
  if (node.link && !request.directory && is_cluster_id({request.name})) {
    return ask_controller(node, call, request);
  }
  const auto directory = request.directory ? request.directory : node.settings.checkpoint.directory;
  if (!directory) {
    return fail("there is no checkpoint {}; `bridle checkpoints ls` lists them", quote(request.name));
  }
  discard_unknown_key(node, call, request, *directory);
  return {};
}

}  // namespace bridle
