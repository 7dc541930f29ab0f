// One request about many jobs.
#include "common/proto/batch.h"

#include "agent/api/call.h"
#include "agent/api/lookup.h"
#include "agent/jobs/queue.h"

namespace bridle {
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
void work_on(Node& node, const std::shared_ptr<BatchWork>& work) {
  const size_t count = work->batch->ids().size();
  for (const Instant until = instant_now() + kBatchSlice; work->next < count && instant_now() < until;
       ++work->next) {
    Call one = work->call;
    one.reply = [&node, batch = work->batch, index = work->next](const Reply& reply) {
      node.tallies.refusals += std::holds_alternative<Refusal>(reply) ? 1 : 0;
      batch->take_reply(index, reply);
    };
    one.refuse_if(handle_here(node, one, work->batch->request_for(work->next), {}));
  }
  if (work->next < count) {
    work->timer = node.loop.after(Duration(0), [&node, work] { work_on(node, std::shared_ptr(work)); });
    return;
  }
  for (const JobPtr& job : work->withheld) {
    --job->withheld;
  }
  review_room_soon(node);
  work->timer = {};
}

}  // namespace

Status handle(Node& node, const Call& call, const BatchRequest& request) {
  const auto work = std::make_shared<BatchWork>();
  work->batch = TRY(Batch::open(request, call.reply));
  work->call = call;
  for (const JobId& id : request.ids) {
    if (const JobPtr job = node.jobs.find(id); job && may(node, call, Act::kKill, job->record.uid)) {
      ++job->withheld;
      work->withheld.push_back(job);
    }
  }
  work_on(node, work);
  return {};
}

}  // namespace bridle
