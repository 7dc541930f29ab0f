// Lists the named queues, and stops, starts, closes and opens them.
#include <algorithm>
#include <array>
#include <set>

#include "controller/accounting/queues.h"
#include "controller/api/api.h"
#include "controller/rounds/filing.h"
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
  refile_all(cluster);
  note_of_site(cluster.accounting,
               event_by(call, EventKind::kSet,
                        fmt::format("{} queue {}", kDone.at(static_cast<size_t>(change)), name)));
}

std::vector<std::string> nodes_of(const PlacementSettings& settings, const Queue& queue) {
  std::set<std::string> nodes;
  for (const auto* zones : {&settings.domains, &settings.regions}) {
    for (const Zone& zone : *zones) {
      const bool is_within = zones == &settings.domains ? zone.name == queue.domain
                                                        : zone.domain == queue.domain || zone.domain.empty();
      if (!queue.domain.empty() && is_within) {
        nodes.insert(zone.nodes.begin(), zone.nodes.end());
        nodes.insert(zone.overflow.begin(), zone.overflow.end());
      }
    }
  }
  return {nodes.begin(), nodes.end()};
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
    QueueRecord& shown = list.queues.back();
    shown.nodes = nodes_of(cluster.settings.placement, queue);
    std::tie(shown.ceilings, shown.defaults) = std::tie(queue.ceilings, queue.defaults);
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
