// Lists the named queues, and stops, starts, closes and opens them.
#include <algorithm>
#include <array>

#include "controller/accounting/queues.h"
#include "controller/api/api.h"
#include "controller/schedule/gates.h"
#include "controller/schedule/job_request.h"

namespace bridle::controller {
namespace {

void change_queue(Cluster& cluster, const Call& call, const std::string& name, QueueChange change) {
  constexpr std::array kDone{"stopped", "started", "closed", "opened"};
  QueueState& state = cluster.queue_states[name];
  (change == QueueChange::kStop || change == QueueChange::kStart ? state.stopped : state.closed) =
      change == QueueChange::kStop || change == QueueChange::kClose;
  cluster.store.put(name, state);
  cluster.needs_plan = true;
  note_of_site(cluster.accounting,
               event_by(call, EventKind::kSet,
                        fmt::format("{} queue {}", kDone.at(static_cast<size_t>(change)), name)));
}

void add_load(const ClusterJob& job, QueueRecord& queue) {
  if (job.is_placed()) {
    ++queue.running;
    queue.slots = queue.slots + placing::total_slots(request_of(job));
  } else if (job.record.array) {
    queue.waiting += job.record.array->waiting.size();
  } else if (job.is_waiting() || job.record.state == JobState::kHeld) {
    ++queue.waiting;
  }
}

}  // namespace

Status serve(Api& api, const Call& call, const QueuesRequest& request) {
  Cluster& cluster = api.cluster;
  if (request.change) {
    const Queue& queue = *TRY(find_queue(cluster.settings.placement, request.queue));
    if (request.change == QueueChange::kStop && !queue.route.empty()) {
      return fail("queue {} only passes jobs on; stop the queues in its route, or close it", queue.name);
    }
    change_queue(cluster, call, queue.name, *request.change);
  }
  QueueList list;
  for (const Queue& queue : cluster.settings.placement.queues) {
    const QueueState& state = cluster.queue_states[queue.name];
    list.queues.push_back({queue.name, queue.is_default, state.stopped, state.closed,
                           queue.domain.empty() ? std::nullopt : std::optional(queue.domain), queue.route,
                           queue.priority, queue.keys});
  }
  for (const auto& [id, job] : cluster.jobs) {
    if (const auto queue =
            std::ranges::find(list.queues, job->record.queueing->queue.value_or(""), &QueueRecord::name);
        queue != list.queues.end()) {
      add_load(*job, *queue);
    }
  }
  call.reply(std::move(list));
  return {};
}

}  // namespace bridle::controller
