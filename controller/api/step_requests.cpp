// Starts the steps of `exec` and `launch`. What they read and write does not come this way.
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "common/text/rank_counts.h"
#include "common/util/text.h"
#include "controller/api/api.h"

namespace bridle::controller {
namespace {

Result<StepStarted> place_ranks(const ClusterJob& job, std::vector<std::string> nodes,
                                const RankCounts& asked) {
  if (!asked.nodes.empty()) {
    const std::set<std::string> own(nodes.begin(), nodes.end());
    const std::set<std::string> named(asked.nodes.begin(), asked.nodes.end());
    return named.size() == asked.nodes.size() && std::ranges::includes(own, named)
               ? Result<StepStarted>(StepStarted{asked.nodes})
               : fail("job {} runs only on {}", job.record.id.text, fmt::join(nodes, ", "));
  }
  const Part& first = job.runtime.parts.front();
  const int64_t slots = std::max<int64_t>(
      slots_of(first.has_begun() ? first.record->limits : job.record.limits).milli / 1000, 1);
  std::vector<int64_t> ranks =
      TRY(lay_out_ranks({job.record.id, std::ssize(nodes), slots}, asked.tasks, asked.tasks_per_node));
  nodes.resize(ranks.size());
  return StepStarted{std::move(nodes), std::move(ranks)};
}

// A step's environment names the job's nodes as the job sees them.
void give_real_name(const ClusterJob& job, std::string& node) {
  for (size_t index = 0; job.runtime.desired.network && index < job.record.nodes.size(); ++index) {
    node = node == virtual_name(job.record.id, index) ? job.record.nodes[index] : node;
  }
}

}  // namespace

Status serve(Api& api, const Call& call, const ExecRequest& request) {
  const ClusterJobPtr job = TRY(find_live_job(api.cluster, call, request.id));
  ExecRequest order = request;
  give_real_name(*job, order.node);
  const std::vector<std::string> nodes = TRY(running_on(*job));
  if (!order.node.empty() && std::ranges::count(nodes, order.node) == 0) {
    return fail("job {} does not run on {}; its nodes are {}", order.id.text, quote(order.node),
                fmt::join(nodes, ", "));
  }
  const StepStarted step = order.ranks
                               ? TRY(place_ranks(*job, nodes, *order.ranks))
                               : StepStarted{.nodes = {order.node.empty() ? nodes.front() : order.node}};
  order.peer = call.node;
  relay(api, call, step.nodes, order, [call, step](const std::vector<Reply>& replies) {
    const auto refusal = std::ranges::find_if(
        replies, [](const Reply& reply) { return std::holds_alternative<Refusal>(reply); });
    call.reply(refusal != replies.end() ? *refusal : step);
  });
  return {};
}

}  // namespace bridle::controller
