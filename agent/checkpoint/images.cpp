#include "agent/checkpoint/images.h"

#include "agent/checkpoint/operations.h"
#include "agent/launch/scratch.h"
#include "agent/lifecycle/finishing.h"
#include "common/text/unit_text.h"

namespace bridle::agent {

Result<JobPtr> job_with_image(Core& core, const std::function<bool(const JobRecord&)>& matches) {
  for (auto& stored : TRY(core.store.jobs_with_images())) {
    if (!core.jobs.find(stored.record.id) && matches(stored.record)) {
      if (core.discarding.contains(stored.record.id)) {
        return fail("the image of job {} is being removed", stored.record.id.text);
      }
      const auto job = std::make_shared<Job>();
      job->record = std::move(stored.record);
      job->runtime = TRY(decode<RuntimeState>(stored.runtime));
      return job;
    }
  }
  return nullptr;
}

void prepare_rerun(Job& job) {
  JobRecord& record = job.record;
  job.runtime.earlier_runs = record.started_at ? std::optional(record.usage) : std::nullopt;
  job.runtime.attempt = {};
  job.runtime.phase = Phase::kQueued;
  job.runtime.displaced = job.runtime.sampling_has_gap = false;
  // So that a restore that fails leaves it checkpointed.
  job.runtime.vacated = record.image ? std::optional(Verdict{.action = Action::kVacate}) : std::nullopt;
  record.state = record.image ? JobState::kCheckpointed : JobState::kQueued;
  record.comes_back = record.image.has_value();
  record.restarts += !record.image && record.started_at ? 1 : 0;
  record.reason.reset();
  record.ended_at.reset();
  record.exit_code = record.signal = std::nullopt;
}

Status cancel_checkpointed(Core& core, Job& job, Event why) {
  if (job.record.state == JobState::kCheckpointed) {
    note(core, job, std::move(why));
    job.runtime.vacated.reset();
    job.runtime.attempt = {.end_reason = EndReason::kCancelled};
    job.record.state = JobState::kEnded;
    finalise_record(core, job);
  }
  return core.store.amend(job.record, encode(job.runtime));
}

void discard_image(Checkpoints& checkpoints, const JobPtr& checkpointed, const Event& why,
                   const std::function<void(Status)>& done) {
  checkpointed->namespaces = host_namespaces(checkpoints.core.under_systemd).value_or(nullptr);
  checkpoint::Order order = order_for(checkpoints.core, checkpoint::Task::kRemove, *checkpointed);
  // Whatever is there, unless only our own has expired.
  order.generation = why.rule == Rule::kRequest ? 0 : order.generation;
  checkpoints.core.discarding.insert(checkpointed->record.id);
  run_operation(checkpoints, nullptr, order,
                [&checkpoints, checkpointed, why, done](const checkpoint::Outcome& outcome) {
                  checkpoints.core.discarding.erase(checkpointed->record.id);
                  checkpointed->record.image.reset();
                  purge_scratch(checkpoints.core, checkpointed->record.part_of);
                  done(outcome.error ? fail("{}", *outcome.error)
                                     : cancel_checkpointed(checkpoints.core, *checkpointed, why));
                });
}

void discard_expired_images(Checkpoints& checkpoints) {
  const Duration keep = checkpoints.core.settings.checkpoint.keep;
  const auto expired = job_with_image(checkpoints.core, [&](const JobRecord& record) {
    return keep != Duration::max() &&
           time_now() - record.ended_at.value_or(record.image.value_or(Image()).time) > keep;
  });
  if (!expired || !*expired) {
    return;
  }
  const Event why{.action = EventKind::kEnd,
                  .rule = Rule::kCheckpoint,
                  .message = fmt::format("it was not restored within {}, so its image was removed",
                                         format_duration(keep))};
  checkpoints.image_expired.notify((*expired)->record);
  discard_image(checkpoints, *expired, why, [&checkpoints](const Status& discarded) {
    checkpoints.core.log.warn_if(discarded);
    if (discarded) {
      discard_expired_images(checkpoints);
    }
  });
}

void remove_needless_images(Checkpoints& checkpoints, const JobPtr& job, const std::function<void()>& done) {
  const JobRecord& record = job->record;

  const bool only_claimed = (record.sharing.saving.directory || job->saving.was_tried) && !record.image &&
                            record.started_at && record.reason != EndReason::kNodeFailure;
  // Whether the images of a virtual node are needed depends on the others too.
  const auto& joint = job->runtime.attempt.joint;
  const bool is_needless = !is_virtual_node(*job)
                               ? !is_spread(*job) && (record.image ? record.has_succeeded() : only_claimed)
                               : only_claimed && job->runtime.desired->image_generation == 0 &&
                                     !(joint && joint->stage == JointStage::kSeal);
  if (job->settled || !is_needless) {
    job->saving.image_lock = {};
    done();
    return;
  }
  checkpoint::Order order = order_for(checkpoints.core, checkpoint::Task::kRemove, *job);
  order.generation = 0;
  run_operation(checkpoints, nullptr, order, [&checkpoints, job, done](const checkpoint::Outcome& outcome) {
    if (outcome.error) {
      note(checkpoints.core, *job,
           {.action = EventKind::kNotice,
            .rule = Rule::kCheckpoint,
            .message = "its images could not be removed: " + *outcome.error});
    } else {
      job->record.image.reset();
    }
    job->saving.image_lock = {};
    save_eventually(checkpoints.core, *job);
    done();
  });
}

}  // namespace bridle::agent
