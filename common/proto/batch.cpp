#include "common/proto/batch.h"

namespace bridle {

Result<std::shared_ptr<Batch>> Batch::open(BatchRequest request, std::function<void(BatchReply)> done) {
  if (request.ids.empty() || request.ids.size() > kMostJobsInABatch) {
    return fail("one command takes from 1 to {} jobs, and this has {}", kMostJobsInABatch,
                request.ids.size());
  }
  auto batch = std::make_shared<Batch>();
  batch->missing_ = request.ids.size();
  batch->reply_.outcomes.resize(request.ids.size());
  batch->request_ = std::move(request);
  batch->done_ = std::move(done);
  return batch;
}

Request Batch::request_for(size_t index) const {
  return std::visit(
      [&](auto action) -> Request {
        action.id = request_.ids.at(index);
        return action;
      },
      request_.action);
}

void Batch::take_reply(size_t index, const Reply& reply) {
  if (missing_ == 0) {
    return;
  }
  JobOutcome& outcome = reply_.outcomes.at(index);
  if (const auto* refusal = std::get_if<Refusal>(&reply)) {
    outcome.refusal = *refusal;
  } else if (const auto* suspended = std::get_if<Suspended>(&reply)) {
    outcome.suspended = *suspended;
  } else if (const auto* job = std::get_if<JobReply>(&reply);
             job != nullptr && job->record.reason != EndReason::kCancelled) {
    const JobRecord& whole = job->record;
    outcome.record = JobRecord{
        {.id = whole.public_id(), .name = whole.name},
        {.state = whole.state, .reason = whole.reason, .exit_code = whole.exit_code, .signal = whole.signal}};
  }
  if (--missing_ == 0) {
    done_(std::move(reply_));
  }
}

}  // namespace bridle
