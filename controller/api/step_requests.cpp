// Starts the steps of `exec` and `launch`. What they read and write does not come this way.
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "common/text/unit_text.h"
#include "common/util/text.h"
#include "controller/api/api.h"

namespace bridle::controller {
namespace {

// Each node gets a block of ranks, and the blocks are as even as can be.
Result<StepStarted> lay_out_ranks(const ClusterJob& job, std::vector<std::string> nodes,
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
  const int64_t on_each = asked.tasks_per_node.value_or(slots);
  if (on_each < 1 || asked.tasks.value_or(1) < 1) {
    return fail("--tasks and --tasks-per-node take a number from 1");
  }
  if (on_each > slots) {
    return fail(
        "--tasks-per-node {} is more than the {} that job {} has on each node; submit it with more --slots",
        on_each, counted(slots, "slot"), job.record.id.text);
  }
  const int64_t tasks = asked.tasks.value_or(on_each * std::ssize(nodes));
  if (tasks > on_each * std::ssize(nodes)) {
    return fail("--tasks {} is more than job {} has room for: {} with {} on each; submit it with more {}",
                tasks, job.record.id.text, counted(std::ssize(nodes), "node"),
                counted(on_each, asked.tasks_per_node ? "task" : "slot"),
                asked.tasks_per_node ? "--nodes" : "--slots or --nodes");
  }
  const int64_t count =
      asked.tasks_per_node ? (tasks + on_each - 1) / on_each : std::min(tasks, std::ssize(nodes));
  nodes.resize(count);
  StepStarted step{.nodes = std::move(nodes)};
  for (int64_t index = 0; index < count; ++index) {
    step.ranks.push_back(asked.tasks_per_node ? std::min(on_each, tasks - index * on_each)
                                              : tasks / count + (index < tasks % count ? 1 : 0));
  }
  return step;
}

}  // namespace

Status serve(Api& api, const Call& call, const ExecRequest& request) {
  const ClusterJobPtr job = TRY(find_live_job(api.cluster, call, request.id));
  const std::vector<std::string> nodes = TRY(running_on(*job));
  if (!request.node.empty() && std::ranges::count(nodes, request.node) == 0) {
    return fail("job {} does not run on {}; its nodes are {}", request.id.text, quote(request.node),
                fmt::join(nodes, ", "));
  }
  const StepStarted step = request.ranks
                               ? TRY(lay_out_ranks(*job, nodes, *request.ranks))
                               : StepStarted{.nodes = {request.node.empty() ? nodes.front() : request.node}};
  ExecRequest relayed = request;
  relayed.peer = call.node;
  relay(api, call, step.nodes, relayed, [call, step](const std::vector<Reply>& replies) {
    const auto refusal = std::ranges::find_if(
        replies, [](const Reply& reply) { return std::holds_alternative<Refusal>(reply); });
    call.reply(refusal != replies.end() ? *refusal : step);
  });
  return {};
}

}  // namespace bridle::controller
