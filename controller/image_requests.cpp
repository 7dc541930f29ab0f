// What people do with the checkpoints of the cluster's jobs.

#include <algorithm>

#include "controller/cluster.h"
#include "enforce/policy/admit_sharing.h"

namespace bridle::controller {
namespace {

Status check_movable(const ClusterJob& job) {
  const std::string& id = job.record.id.text;
  if (job.record.state != JobState::kRunning || job.course.terms.want != Want::kRun) {
    return fail("job {} is not running, so there is nothing to move", id);
  }
  if (!job.record.sharing.saving.by) {
    return fail("job {} was not submitted with --checkpoint, so it cannot be moved", id);
  }
  return job.record.sharing.saving.directory
             ? Status()
             : fail("the images of job {} stay on its node; submit it with a shared --checkpoint-dir", id);
}

// Whether the move has come to an outcome, and the call has been answered.
bool answer_move(Cluster& cluster, const Call& call, const AskedMove& move, const ClusterJob& job) {
  const Terms& terms = job.course.terms;
  const bool runs = job.is_placed() && terms.want == Want::kRun && job.course.parts.front().has_begun();
  if (!runs && !job.record.is_at_rest()) {
    return false;
  }
  const JobRecord record = whole_record(cluster, job);
  const bool has_moved = terms.id.attempt > move.attempt && record.nodes != std::vector{move.from} &&
                         record.state != JobState::kCheckpointed;
  const auto cause = std::find_if(record.events.rbegin(), record.events.rend(), [](const Event& event) {
    return event.action == "stay" || event.action == "end" || event.action == "finish";
  });
  has_moved ? call.reply(JobReply{record})
            : call.refuse(
                  {fmt::format("job {} was not moved, and is {}: {}", record.id.text, word_for(record.state),
                               cause == record.events.rend() ? "see `bridle why`" : cause->message)});
  return true;
}

}  // namespace

Status serve(Cluster& cluster, const Call& call, const RestoreRequest& request) {
  const ClusterJobPtr job = TRY(find_live_job(cluster, call, request.id));
  JobRecord& record = job->record;
  if (record.state != JobState::kCheckpointed) {
    return fail("job {} is {}, not checkpointed", request.id.text, word_for(record.state));
  }
  if (!record.comes_back) {
    TRY(lift_to_restore(record, call.is_operator));
    record.comes_back = true;
    record.uncharged = {record.usage.cpu.value_or(Duration(0)), record.usage.wall.value_or(Duration(0))};
    record.limits.stop_at = record.limits.stop_at > time_now() ? record.limits.stop_at : std::nullopt;
    job->course.bound_for.reset();
    note(cluster, job, deed_of(call, "release", "asked for it to be restored"));
    cluster.needs_plan = true;
  }
  call.reply(Accepted{.id = record.id, .state = JobState::kQueued});
  return {};
}

Status serve(Cluster& cluster, const Call& call, const MigrateRequest& request) {
  const ClusterJobPtr job = TRY(find_live_job(cluster, call, request.id));
  std::optional<AskedMove>& move = job->course.asked_move;
  if (!move || request.token.empty() || move->token != request.token) {
    const Status begun = check_movable(*job).and_then([&] {
      return begin_migration(cluster, job, request.to, call.caller.user + " asked for it to be moved");
    });
    if (!begun) {
      return fail("{}; the job is as it was", begun.error().message);
    }
    move = {request.token, job->course.terms.id.attempt, job->record.nodes.front()};
  }
  observe(job, call, [&cluster, call, asked = *move](const ClusterJob& changed) {
    return answer_move(cluster, call, asked, changed);
  });
  return {};
}

// The nodes remove a job's images once it has ended.
Status serve(Cluster& cluster, const Call& call, const DiscardRequest& request) {
  const ClusterJobPtr job = TRY(find_live_job(cluster, call, {request.name}));
  if (job->is_placed() || !job->record.image) {
    return fail("job {0} is live; end it with `bridle kill {0}`, and its images go too", request.name);
  }
  end_job(cluster, job, EndReason::kCancelled, deed_of(call, "end", "removed its checkpoint"));
  call.reply(Done{});
  return {};
}

}  // namespace bridle::controller
