#include "agent/checkpoints/images.h"

#include "agent/checkpoints/errands.h"
#include "agent/cluster/saved_parts.h"
#include "agent/cluster/scratch.h"
#include "agent/jobs/finishing.h"
#include "agent/jobs/ledger.h"
#include "common/base/unit_text.h"

namespace bridle {

Result<JobPtr> shelved_job(Node& node, const std::function<bool(const JobRecord&)>& matches) {
  for (auto& stored : TRY(node.store.jobs_with_images())) {
    if (!node.jobs.find(stored.record.id) && matches(stored.record)) {
      if (node.discarding.contains(stored.record.id)) {
        return fail("the image of job {} is being removed", stored.record.id.text);
      }
      const auto job = std::make_shared<Job>();
      job->record = std::move(stored.record);
      job->life = TRY(decode_life(stored.life));
      return job;
    }
  }
  return nullptr;
}

void unshelve(Job& job) {
  JobRecord& record = job.record;
  job.life.earlier_runs = record.started_at ? std::optional(record.usage) : std::nullopt;
  job.life.attempt = {};
  job.life.phase = Phase::kQueued;
  job.life.displaced = job.life.sampling_has_gap = false;
  // So that a restore that fails leaves it checkpointed.
  job.life.vacated = record.image ? std::optional(Verdict{.action = Action::kVacate}) : std::nullopt;
  record.state = record.image ? JobState::kCheckpointed : JobState::kQueued;
  record.comes_back = record.image.has_value();
  record.restarts += !record.image && record.started_at ? 1 : 0;
  record.reason.reset();
  record.ended_at.reset();
  record.exit_code = record.signal = std::nullopt;
}

Status cancel_shelved(Node& node, Job& job, Event why) {
  if (job.record.state == JobState::kCheckpointed) {
    note(node, job, std::move(why));
    job.life.vacated.reset();
    job.life.attempt = {.end_reason = EndReason::kCancelled};
    job.record.state = JobState::kEnded;
    finalise_record(node, job);
  }
  return node.store.amend(job.record, encode(job.life));
}

void discard_image(Node& node, const JobPtr& shelved, const Event& why,
                   const std::function<void(Status)>& done) {
  shelved->namespaces = host_namespaces(node.under_systemd).value_or(nullptr);
  checkpoint::Order order = order_for(node, checkpoint::Task::kRemove, *shelved);
  // Whatever is there, unless only our own has expired.
  order.generation = why.rule == "request" ? 0 : order.generation;
  node.discarding.insert(shelved->record.id);
  run_errand(node, nullptr, order, [&node, shelved, why, done](const checkpoint::Outcome& outcome) {
    node.discarding.erase(shelved->record.id);
    shelved->record.image.reset();
    purge_scratch(node, shelved->record.part_of);
    done(outcome.error ? fail("{}", *outcome.error) : cancel_shelved(node, *shelved, why));
  });
}

void discard_expired_images(Node& node) {
  const Duration keep = node.settings.checkpoint.keep;
  const auto expired = shelved_job(node, [&](const JobRecord& record) {
    return keep != Duration::max() &&
           time_now() - record.ended_at.value_or(record.image.value_or(Image()).time) > keep;
  });
  if (!expired || !*expired) {
    return;
  }
  const Event why{.action = "end",
                  .rule = "checkpoint",
                  .message = fmt::format("it was not restored within {}, so its image was removed",
                                         format_duration(keep))};
  report_expired_image(node, (*expired)->record);
  discard_image(node, *expired, why, [&node](const Status& discarded) {
    node.log.warn_if(discarded);
    if (discarded) {
      discard_expired_images(node);
    }
  });
}

void retire_images(Node& node, const JobPtr& job, const std::function<void()>& done) {
  const JobRecord& record = job->record;

  const bool only_claimed = (record.sharing.saving.directory || job->has_tried_to_save) && !record.image &&
                            record.started_at && record.reason != EndReason::kNodeFailure;
  if (job->settled || !(record.image ? record.has_succeeded() : only_claimed)) {
    job->image_lock = {};
    done();
    return;
  }
  checkpoint::Order order = order_for(node, checkpoint::Task::kRemove, *job);
  order.generation = 0;
  run_errand(node, nullptr, order, [&node, job, done](const checkpoint::Outcome& outcome) {
    if (outcome.error) {
      note(node, *job,
           {.action = "notice",
            .rule = "checkpoint",
            .message = "its images could not be removed: " + *outcome.error});
    } else {
      job->record.image.reset();
    }
    job->image_lock = {};
    save_eventually(node, *job);
    done();
  });
}

}  // namespace bridle
