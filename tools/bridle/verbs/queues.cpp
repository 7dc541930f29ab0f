#include <fmt/ranges.h>

#include "common/text/unit_text.h"
#include "tools/bridle/command.h"
#include "tools/bridle/views/table.h"
#include "tools/bridle/views/views.h"
#include "tools/client/client.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

std::string limits_text(const QueueRecord& queue) {
  std::vector<std::string> words;
  if (!queue.route.empty()) {
    words.push_back(fmt::format("route={}", fmt::join(queue.route, ",")));
  }
  if (queue.domain) {
    words.push_back("domain=" + *queue.domain);
  }
  for (const Fact& setting : queue.settings) {
    words.push_back(fmt::format("{}={}", setting.name, setting.text.value_or("")));
  }
  return words.empty() ? "-" : fmt::format("{}", fmt::join(words, " "));
}

std::string queues_table(const std::vector<QueueRecord>& queues) {
  Table table("llrrrrl");
  table.add({"QUEUE", "STATE", "PRIORITY", "RUNNING", "SLOTS", "WAITING", "LIMITS"});
  for (const QueueRecord& queue : queues) {
    table.add({queue.name + (queue.is_default ? " (default)" : ""),
               queue.stopped && queue.closed ? "stopped,closed"
               : queue.stopped               ? "stopped"
               : queue.closed                ? "closed"
                                             : "open",
               fmt::format("{:g}", queue.priority), std::to_string(queue.running), format_cpus(queue.slots),
               std::to_string(queue.waiting), limits_text(queue)});
  }
  return table.text();
}

Result<int> queues(const Invocation& invocation) {
  const std::vector<std::string>& words = invocation.operands;
  QueuesRequest request;
  if (!words.empty()) {
    request = {from_word<QueueChange>(words.front()), words.back()};
    if (!request.change || words.size() != 2) {
      return misuse("usage: bridle queues, or bridle queues stop|start|close|open NAME");
    }
  }
  Client client;
  const std::vector<QueueRecord> all = TRY(query<QueueList>(client, request)).queues;
  if (invocation.has("json")) {
    return print(queues_json(all));
  }
  if (all.empty()) {
    say("this cluster has no named queues; they are the [[queue]] tables of the controller's settings");
  }
  return request.change ? 0 : print(queues_table(all));
}

}  // namespace

Command queues_command() {
  return {.name = "queues",
          .operands = "[stop|start|close|open NAME]",
          .summary = "List the cluster's queues, with their limits and load",
          .details = "An operator may stop a queue, so that its jobs wait, or close it to new ones.",
          .max_operands = 2,
          .options = {kJsonOption},
          .action = queues};
}

}  // namespace bridle::cli
