#include "tools/bridle/steps/virtual_steps.h"

#include <arpa/inet.h>

#include <algorithm>

#include "common/model/virtual_nodes.h"
#include "common/proto/framing.h"
#include "common/proto/wire.h"
#include "common/text/rank_counts.h"
#include "common/util/environment.h"
#include "common/util/files.h"
#include "common/util/text.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

// It has a line for each.
Result<std::vector<std::string>> all_virtual_nodes(const JobId& job) {
  const std::string hosts = TRY(read_file(fmt::format("{}/hosts", kVirtualDirectory)));
  return virtual_names(job, split(hosts, "\n").size());
}

Result<Fd> connect_to_server(const std::vector<std::string>& all, const std::string& node) {
  const auto found = std::ranges::find(all, node);
  if (found == all.end()) {
    return fail("this job has no node {}; from inside, its nodes are {}", quote(node), fmt::join(all, ", "));
  }
  const sockaddr_in address{.sin_family = AF_INET,
                            .sin_port = htons(kStepServerPort),
                            .sin_addr = {inet_addr(virtual_address(found - all.begin()).c_str())}};
  Fd connection(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    const bool is_unanswered = errno == ETIMEDOUT;
    return fail("{}{}", fail_errno("cannot reach {} in the job's network", node).value().message,
                is_unanswered ? "; the nodes' firewalls must let UDP port 479 through" : "");
  }
  return connection;
}

}  // namespace

Result<StepStarted> place_on_virtual_nodes(const ExecRequest& request) {
  std::vector<std::string> nodes = TRY(all_virtual_nodes(request.id));
  if (!request.ranks) {
    return StepStarted{{request.node.empty() ? nodes.front() : request.node}};
  }
  if (!request.ranks->nodes.empty()) {
    return StepStarted{request.ranks->nodes};
  }
  const std::string slots(value_in(own_environment(), "BRIDLE_SLOTS").value_or(""));
  const RankRoom room{request.id, std::ssize(nodes),
                      std::max<int64_t>(to_number<int64_t>(slots.substr(0, slots.find('.'))).value_or(1), 1)};
  std::vector<int64_t> ranks = TRY(lay_out_ranks(room, request.ranks->tasks, request.ranks->tasks_per_node));
  nodes.resize(ranks.size());
  return StepStarted{std::move(nodes), std::move(ranks)};
}

Result<stream::Session> start_on_virtual_nodes(ExecRequest request, const std::vector<std::string>& nodes) {
  if (request.limits.memory || request.limits.wall_time) {
    say("in a job that CRIU saves on several nodes, a step has the job's limits and none of its own");
  }
  const std::vector<std::string> all = TRY(all_virtual_nodes(request.id));
  const std::string asking = encode(Request(std::move(request)));
  std::vector<Fd> connections;
  for (const std::string& node : nodes) {
    connections.push_back(TRY(connect_to_server(all, node)));
    TRY(send_frame(connections.back().get(), asking));
  }
  return stream::Session(stream::route_directly(std::move(connections)), nodes);
}

}  // namespace bridle::cli
