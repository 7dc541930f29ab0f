// What people do with the checkpoints of the cluster's jobs.

#include <algorithm>

#include "common/util/text.h"
#include "controller/api/api.h"
#include "controller/rounds/attempts.h"
#include "controller/rounds/dispatch.h"
#include "controller/rounds/intake.h"
#include "controller/rounds/joint_saves.h"
#include "controller/rounds/rounds.h"
#include "controller/rounds/spread_saves.h"

namespace bridle::controller {
namespace {

Status check_movable(const ClusterJob& job) {
  const std::string& id = job.record.id.text;
  if (job.record.state == JobState::kSuspended) {
    return fail("job {0} is suspended, and can be moved only while it runs; see `bridle why {0}`", id);
  }
  if (job.record.state != JobState::kRunning || job.runtime.desired.phase != DesiredPhase::kRun) {
    return fail("job {} is not running, so there is nothing to move", id);
  }
  if (!job.record.sharing.saving.by) {
    return fail("job {} was not submitted with --checkpoint, so it cannot be moved", id);
  }
  return job.record.sharing.saving.directory || is_spread(job)
             ? Status()
             : fail("the images of job {} stay on its node; submit it with a shared --checkpoint-dir", id);
}

// Whether the move has come to an outcome, and the call has been answered.
bool answer_move(Cluster& cluster, const Call& call, const AskedMove& move, const ClusterJob& job) {
  const DesiredState& desired = job.runtime.desired;
  const bool runs = job.is_placed() && desired.phase == DesiredPhase::kRun &&
                    job.runtime.parts.front().has_begun() && !job.record.comes_back;
  if (!runs && !job.record.is_at_rest()) {
    return false;
  }
  const JobRecord record = cluster.store.with_events(job.record);
  const bool has_moved = desired.id.attempt > move.attempt && record.nodes != std::vector{move.from} &&
                         record.state != JobState::kCheckpointed;
  const auto cause = std::find_if(record.events.rbegin(), record.events.rend(), [](const Event& event) {
    return event.action == EventKind::kStay || event.action == EventKind::kEnd ||
           (event.action == EventKind::kFinish && event.rule != Rule::kLaunchFailed);
  });
  has_moved
      ? call.reply(JobReply{record})
      : call.refuse({fmt::format("job {} was not moved, and {} {}: {}", record.id.text,
                                 record.state == JobState::kEnded ? "has" : "is", word_for(record.state),
                                 cause == record.events.rend() ? "see `bridle why`" : cause->message)});
  return true;
}

bool answer_vacate(Cluster& cluster, const Call& call, int64_t attempt, const ClusterJob& job) {
  const DesiredState& desired = job.runtime.desired;
  const bool goes_on = job.is_placed() && desired.id.attempt == attempt;
  if (goes_on && (desired.phase == DesiredPhase::kVacate || desired.phase == DesiredPhase::kEnd ||
                  !job.runtime.parts.front().is_over())) {
    return false;
  }
  goes_on || job.record.state == JobState::kEnded
      ? call.refuse({fmt::format("job {0} was not saved on every node; `bridle why {0}` says more",
                                 job.record.id.text)})
      : call.reply(JobReply{record_for(cluster, call, job)});
  return true;
}

}  // namespace

Status serve(Api& api, const Call& call, const CheckpointRequest& request) {
  const ClusterJobPtr job = TRY(find_live_job(api.cluster, call, request.id.value_or(JobId())));
  // As when the request is repeated, because its answer was lost.
  if (request.vacate && job->record.is_at_rest()) {
    call.reply(JobReply{record_for(api.cluster, call, *job)});
    return {};
  }
  if (!is_spread(*job)) {
    return serve_on_nodes(api, call, request);
  }
  // A vacate spreads from any node, but only if it has begun there.
  std::vector<std::string> nodes = TRY(running_on(*job));
  nodes.resize(request.vacate || has_virtual_nodes(*job) ? 1 : nodes.size());
  relay(api, call, nodes, request,
        [&api, call, job, request,
         attempt = job->runtime.desired.id.attempt](const std::vector<Reply>& replies) {
          const auto refusal = std::ranges::find_if(
              replies, [](const Reply& reply) { return std::holds_alternative<Refusal>(reply); });
          if (refusal != replies.end()) {
            call.reply(*refusal);
          } else if (std::holds_alternative<Done>(replies.front())) {
            // The caller is in the job, which cannot be saved until it has hung up.
            call.reply(Done{});
          } else if (!request.vacate) {
            call.reply(JobReply{record_for(api.cluster, call, *job)});
          } else {
            observe(job, call, [&api, call, attempt](const ClusterJob& changed) {
              return answer_vacate(api.cluster, call, attempt, changed);
            });
          }
        });
  return {};
}

Status serve(Api& api, const Call& call, const MigrateRequest& request) {
  const ClusterJobPtr job = TRY(find_live_job(api.cluster, call, request.id));
  std::optional<AskedMove>& move = job->runtime.asked_move;
  if (!move || request.token.empty() || move->token != request.token) {
    const Status begun = check_movable(*job).and_then([&] {
      return begin_migration(api.cluster, job, request.to, call.caller.user + " asked for it to be moved");
    });
    if (!begun) {
      return fail("{}; the job is as it was", begun.error().message);
    }
    move = {request.token, job->runtime.desired.id.attempt, job->record.nodes.front()};
  }
  observe(job, call, [&api, call, asked = *move](const ClusterJob& changed) {
    return answer_move(api.cluster, call, asked, changed);
  });
  return {};
}

// The nodes remove a job's images once it has ended, and its record has none.
Status serve(Api& api, const Call& call, const DiscardRequest& request) {
  const ClusterJobPtr live = TRY(find_job(api.cluster, call, {request.name}));
  const ClusterJobPtr job = live ? live : TRY(ended_job(api.cluster, {request.name}));
  if (live && (live->is_placed() || !live->record.image)) {
    return fail("job {0} is live; end it first with `bridle kill {0}`", request.name);
  }
  if (!job || !job->record.image ||
      (request.generation && request.generation != job->record.image->generation)) {
    return fail("there is no checkpoint {}; `bridle checkpoints ls` lists them", quote(request.name));
  }
  job->record.image.reset();
  Event why = event_by(call, EventKind::kEnd, "removed its checkpoint");
  why.message = request.generation ? "it was not restored in time, so its image was removed" : why.message;
  if (job->record.state == JobState::kEnded) {
    why.action = EventKind::kNotice;
    note(api.cluster, job, std::move(why));
  } else {
    end_job(api.cluster, job, EndReason::kCancelled, std::move(why));
  }
  call.reply(Done{});
  return {};
}

}  // namespace bridle::controller
