// One request about many jobs.
#include "common/proto/batch.h"

#include "agent/api/api.h"
#include "agent/api/lookup.h"

namespace bridle::agent {
namespace {

// Deadlines are served in between.
constexpr Duration kBatchSlice = std::chrono::milliseconds(2);

struct BatchWork {
  std::shared_ptr<Batch> batch;
  Call call;
  size_t next = 0;
  std::vector<JobPtr> withheld;
  Watch timer;
};

// It goes on if its caller leaves, since half of it might be worse than either. Its own timer holds it.
void work_on(Api& api, const std::shared_ptr<BatchWork>& work) {
  const size_t count = work->batch->ids().size();
  for (const Instant until = instant_now() + kBatchSlice; work->next < count && instant_now() < until;
       ++work->next) {
    Call one = work->call;
    one.reply = [&api, batch = work->batch, index = work->next](const Reply& reply) {
      api.refusals += std::holds_alternative<Refusal>(reply) ? 1 : 0;
      batch->take_reply(index, reply);
    };
    one.refuse_if(handle_here(api, one, work->batch->request_for(work->next), {}));
  }
  if (work->next < count) {
    work->timer = api.core.loop.after(Duration(0), [&api, work] { work_on(api, std::shared_ptr(work)); });
    return;
  }
  for (const JobPtr& job : work->withheld) {
    --job->queue.withheld;
  }
  review_room_soon(api.scheduler);
  work->timer = {};
}

}  // namespace

Status handle(Api& api, const Call& call, const BatchRequest& request) {
  const auto work = std::make_shared<BatchWork>();
  work->batch = TRY(Batch::open(request, call.reply));
  work->call = call;
  for (const JobId& id : request.ids) {
    if (const JobPtr job = api.core.jobs.find(id); job && may(api.core, call, Act::kKill, job->record.uid)) {
      ++job->queue.withheld;
      work->withheld.push_back(job);
    }
  }
  work_on(api, work);
  return {};
}

}  // namespace bridle::agent
