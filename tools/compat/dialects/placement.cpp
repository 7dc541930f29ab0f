#include "tools/compat/dialects/placement.h"

#include <unistd.h>

#include <algorithm>

#include "common/util/text.h"
#include "tools/client/briefs.h"

namespace bridle::compat {
namespace {

bool holds(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::count(names, name) > 0;
}

bool has_all(const NodeRecord& node, const std::vector<std::string>& features) {
  return std::ranges::all_of(features,
                             [&](const std::string& feature) { return holds(node.features, feature); });
}

void keep_within(NodeChoice& choice, std::vector<std::string> nodes) {
  std::erase_if(nodes,
                [&](const std::string& node) { return !choice.among.empty() && !holds(choice.among, node); });
  choice.among = std::move(nodes);
}

Status choose_by_features(cli::Client& client, Draft& draft) {
  SubmitRequest& request = draft.request;
  if (draft.feature_choices.size() <= 1) {
    for (const auto& features : draft.feature_choices) {
      request.features.insert(request.features.end(), features.begin(), features.end());
    }
    return {};
  }
  std::vector<std::string> suitable;
  for (const NodeRecord& node : TRY(cli::query<NodeList>(client, NodesRequest{})).nodes) {
    if (std::ranges::any_of(draft.feature_choices,
                            [&](const auto& features) { return has_all(node, features); })) {
      suitable.push_back(node.name);
    }
  }
  keep_within(request.node_choice, suitable);
  return request.node_choice.among.empty()
             ? fail("no node that the job may use has those features; `bridle nodes` lists them")
             : Status();
}

Status choose_reserved_nodes(cli::Client& client, Draft& draft) {
  const auto all = TRY(cli::query<ReservationList>(client, ReserveRequest{})).reservations;
  const auto found = std::ranges::find(all, *draft.reservation, &Reservation::name);
  if (found == all.end()) {
    return fail("there is no reservation {}; `bridle reserve` lists them", quote(*draft.reservation));
  }
  keep_within(draft.request.node_choice, found->nodes);
  if (found->start > std::max(time_now(), draft.request.begin.value_or(Time()))) {
    draft.request.begin = found->start;
  }
  return draft.request.node_choice.among.empty()
             ? fail("reservation {} has none of the nodes that the job may use", quote(found->name))
             : Status();
}

// How many of its tasks each node that it may use could hold, the most first.
Result<std::vector<int64_t>> capacities(cli::Client& client, const Draft& draft) {
  const auto& [among, barred, exclusive] = draft.request.node_choice;
  const Shape& shape = draft.shape;
  std::vector<std::string> of_queue;
  for (const QueueRecord& queue : TRY(cli::query<QueueList>(client, QueuesRequest{})).queues) {
    if (draft.queues.empty() ? queue.is_default : queue.name == draft.queues.front()) {
      of_queue = queue.nodes;
    }
  }
  const int64_t cpus = shape.cpus_per_task.value_or(1);
  const int64_t memory =
      shape.memory_per_task
          .value_or(Bytes{shape.memory_per_cpu.value_or(Bytes()).count * std::min<int64_t>(cpus, kMostCores)})
          .count;
  std::vector<int64_t> counts;
  for (const NodeRecord& node : TRY(cli::query<NodeList>(client, NodesRequest{})).nodes) {
    if (has_all(node, draft.request.features) && !holds(barred, node.name) &&
        (among.empty() || holds(among, node.name)) && (of_queue.empty() || holds(of_queue, node.name))) {
      counts.push_back(
          std::min({node.cpus.milli / 1000 / cpus, memory > 0 ? node.memory.count / memory : kUnlimitedCount,
                    shape.gpus_per_task > 0 ? node.gpus / *shape.gpus_per_task : kUnlimitedCount}));
    }
  }
  std::ranges::sort(counts, std::greater());
  return counts;
}

Result<int64_t> count_nodes(cli::Client& client, Draft& draft, int64_t named) {
  const Shape& shape = draft.shape;
  const int64_t tasks = shape.tasks.value_or(0);
  const int64_t least = shape.nodes.value_or(std::max<int64_t>(named, 1));
  if (shape.tasks && least > tasks) {
    draft.notices.push_back(
        fmt::format("{} cannot use {} nodes, so the job has {}", counted(tasks, "task"), least, tasks));
    return tasks;
  }
  if (tasks <= 1 || (shape.nodes && !shape.most_nodes) || shape.overcommits) {
    return least;
  }
  if (shape.tasks_per_node) {
    return std::max(least, divide_up(tasks, *shape.tasks_per_node));
  }
  const std::vector<int64_t> counts = TRY(capacities(client, draft));
  const int64_t most = std::min(std::ssize(counts), shape.most_nodes.value_or(tasks));
  if (shape.spreads && tasks <= most && counts[tasks - 1] >= 1) {
    return tasks;
  }
  for (int64_t nodes = least; nodes <= most; ++nodes) {
    if (counts[nodes - 1] >= divide_up(tasks, nodes)) {
      return nodes;
    }
  }
  return fail("{} of that size do not fit on the {} that the job may use; `bridle nodes` has their sizes",
              counted(tasks, "task"), counted(most, "node"));
}

// Those of the node that has the most tasks.
Status size_each_node(Draft& draft) {
  const Shape& shape = draft.shape;
  Limits& limits = draft.request.options.limits;
  const int64_t nodes = draft.request.nodes;
  const int64_t tasks = draft.tasks_on_nodes.front();
  if (shape.gpus_per_task || shape.gpus_in_all) {
    limits.gpus = std::max({limits.gpus.value_or(0), tasks * shape.gpus_per_task.value_or(0),
                            divide_up(shape.gpus_in_all.value_or(0), nodes)});
  }
  const int64_t slots =
      std::max({(shape.overcommits ? 1 : tasks) * shape.cpus_per_task.value_or(1),
                shape.least_slots.value_or(1), limits.gpus.value_or(0) * shape.cpus_per_gpu.value_or(0)});
  if (slots > kMostCores || tasks > kMostCores || limits.gpus > kMostCores) {
    return fail("it asks for more on a node than any has: {} for {}", counted(slots, "CPU"),
                counted(tasks, "task"));
  }
  limits.slots = limits.slots.value_or(Cpus::whole(slots));
  const auto times = [](std::optional<Bytes> each, int64_t count) {
    return each > Bytes() && count > 0
               ? std::optional(Bytes{std::min(each->count, kLargestSize.count / count) * count})
               : std::nullopt;
  };
  limits.memory =
      limits.memory
          ? limits.memory
          : std::max({times(shape.memory_per_node, 1), times(shape.memory_per_task, tasks),
                      times(shape.memory_per_cpu, slots),
                      times(shape.memory_per_gpu, limits.gpus.value_or(0)),
                      times(Bytes{divide_up(shape.memory_in_all.value_or(Bytes()).count, nodes)}, 1)});
  return {};
}

}  // namespace

std::vector<int64_t> spread_evenly(int64_t tasks, int64_t nodes) {
  std::vector<int64_t> counts(nodes, tasks / nodes);
  std::fill_n(counts.begin(), tasks % nodes, tasks / nodes + 1);
  return counts;
}

Status settle_placement(Draft& draft) {
  cli::Client client;
  SubmitRequest& request = draft.request;
  const Shape& shape = draft.shape;
  // It is to have all the nodes that it names, unless it says how many it wants.
  const int64_t named = std::ssize(request.node_choice.among);
  TRY(choose_by_features(client, draft));
  TRY(draft.reservation ? choose_reserved_nodes(client, draft) : Status());
  if (draft.queues.size() == 1 && draft.queues.front() == kOnlyQueue &&
      TRY(cli::query<QueueList>(client, QueuesRequest{})).queues.empty()) {
    draft.queues.clear();
  }
  request.wishes.queue = draft.queues.empty() ? std::nullopt : std::optional(draft.queues.front());
  request.nodes = TRY(count_nodes(client, draft, named));
  const int64_t tasks = shape.tasks.value_or(request.nodes * shape.tasks_per_node.value_or(1));
  draft.tasks_on_nodes = spread_evenly(tasks, request.nodes);
  if (shape.tasks_per_node && draft.tasks_on_nodes.front() > *shape.tasks_per_node) {
    return fail("{} do not fit on {} with {} on each", counted(tasks, "task"), counted(request.nodes, "node"),
                *shape.tasks_per_node);
  }
  // A job that has not counted its tasks has a rank for each slot, of which it may get more than it asked
  // for.
  if (shape.tasks || shape.tasks_per_node || shape.cpus_per_task) {
    for (const int64_t count : draft.tasks_on_nodes) {
      request.ranks.push_back(count * shape.ranks_per_task.value_or(1));
    }
  }
  return size_each_node(draft);
}

Status follow_namesakes(Draft& draft) {
  cli::Client client;
  for (const JobBrief& other : draft.follows_its_namesakes
                                   ? TRY(cli::fetch_briefs(client, {.user = std::to_string(geteuid())}))
                                   : std::vector<JobBrief>()) {
    if (other.name == draft.request.options.name && !index_of(other.id)) {
      draft.request.after.push_back({After::kAny, other.id});
    }
  }
  return {};
}

}  // namespace bridle::compat
