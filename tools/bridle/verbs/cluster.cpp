#include <fmt/ranges.h>

#include "common/text/record_text.h"
#include "common/text/unit_text.h"
#include "common/util/text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/job_request.h"
#include "tools/bridle/selection.h"
#include "tools/bridle/views/table.h"
#include "tools/bridle/views/views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

// With a filter, it passes over the jobs that have started.
Result<int> change_holds(Invocation invocation, bool release) {
  const bool has_filter = !invocation.values.empty();
  if (has_filter && !invocation.has("state")) {
    invocation.values["state"] = release ? "held" : "queued";
    invocation.given.emplace_back("state", invocation.values["state"]);
  }
  const auto ids = Selection::ids_for(invocation, release ? "release" : "hold");
  return ids ? status_of(TRY(act_on_jobs(*ids, HoldRequest{.release = release})))
             : misuse(ids.error().message);
}

Result<int> hold_jobs(const Invocation& invocation) { return change_holds(invocation, false); }

Result<int> release_jobs(const Invocation& invocation) { return change_holds(invocation, true); }

Result<int> migrate(const Invocation& invocation) {
  MigrateRequest request{{invocation.operands.front()}, invocation.value("to")};
  request.token = TRY(random_token());
  const JobRecord record = TRY(Client().ask_for<JobReply>(request)).record;
  say(fmt::format("{} runs on {}", job_title(record), fmt::join(record.nodes, ", ")));
  return invocation.has("json") ? print_json(record) : 0;
}

Result<int> list_nodes(const Invocation& invocation) {
  Client client;
  const NodeList list = TRY(query<NodeList>(client, NodesRequest{}));
  if (invocation.has("json")) {
    return print(nodes_json(list));
  }
  Table table("llrrrrrrl");
  table.add({"NODE", "STATE", "CPUS", "FREE", "MEMORY", "GPUS", "JOBS", "CLOCK", "FEATURES"});
  for (const NodeRecord& node : list.nodes) {
    table.add({node.name, word_for(node.state), format_cpus(node.cpus), format_cpus(node.free_cpus),
               format_size(node.memory), std::to_string(node.gpus), std::to_string(node.jobs.size()),
               node.clock_offset ? fmt::format("{:+.1f}ms", to_seconds(*node.clock_offset) * 1000) : "-",
               node.features.empty() ? "-" : fmt::format("{}", fmt::join(node.features, ","))});
    if (node.problem) {
      say(fmt::format("{}: {}", node.name, *node.problem));
    }
  }
  const bool shows_leader = list.leadership && list.leadership->can_fail_over;
  return print(
      table.text() +
      (shows_leader ? fmt::format("\nController {}\n", printable(leadership_text(*list.leadership))) : ""));
}

}  // namespace

Command hold_command() {
  return {.name = "hold",
          .operands = "ID...",
          .summary = "Keep queued jobs from starting",
          .max_operands = kAnyNumber,
          .options = with_filters({}),
          .action = hold_jobs};
}

Command release_command() {
  return {.name = "release",
          .operands = "ID...",
          .summary = "Let held jobs start",
          .max_operands = kAnyNumber,
          .options = with_filters({}),
          .action = release_jobs};
}

Command migrate_command() {
  return {.name = "migrate",
          .operands = "ID",
          .summary = "Move a job to other nodes, and return once it runs there",
          .details =
              "It needs --checkpoint, and its images in a shared directory. If it cannot move, it runs on.",
          .min_operands = 1,
          .max_operands = 1,
          .options = {{"to", "NODES", "Where to, as many as it has (default: the best that have room)"},
                      kJsonOption},
          .action = migrate};
}

Command nodes_command() {
  return {
      .name = "nodes", .summary = "List the cluster's nodes", .options = {kJsonOption}, .action = list_nodes};
}

}  // namespace bridle::cli
