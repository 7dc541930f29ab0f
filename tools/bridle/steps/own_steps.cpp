#include "tools/bridle/steps/own_steps.h"

#include <arpa/inet.h>
#include <spawn.h>

#include <algorithm>
#include <array>

#include "common/model/virtual_nodes.h"
#include "common/proto/framing.h"
#include "common/proto/wire.h"
#include "common/text/rank_counts.h"
#include "common/util/environment.h"
#include "common/util/files.h"
#include "common/util/programs.h"
#include "common/util/text.h"
#include "tools/client/output.h"

namespace bridle::cli {
namespace {

std::string variable(std::string_view name) {
  return std::string(value_in(own_environment(), name).value_or(""));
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

Result<Fd> start_child() {
  const std::string program = TRY(installed_program("bridle-step"));
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_errno("cannot make a socket for the step");
  }
  Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  posix_spawn_file_actions_t streams{};
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, theirs.get(), STDIN_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&streams, STDERR_FILENO + 1);
  const auto words = std::to_array<const char*>({"bridle-step", "--serve-caller", nullptr});
  pid_t child = 0;
  const int code =
      posix_spawn(&child, program.c_str(), &streams, nullptr, const_cast<char**>(words.data()), environ);
  posix_spawn_file_actions_destroy(&streams);
  if (code != 0) {
    return fail_with_code(code, "cannot run " + program);
  }
  return ours;
}

}  // namespace

// What an agent has started in the job, as for `exec`, has the host's init.
bool starts_own_step(const ExecRequest& request) {
  const std::string node = variable("BRIDLE_NODE");
  return is_on_virtual_node(request.id) ||
         (variable("BRIDLE_JOB_ID") == request.id.text && request.id.text.starts_with(kClusterPrefix) &&
          (request.node.empty() || request.node == node) && read_file("/proc/1/comm") == "bridle-init\n");
}

Result<std::vector<std::string>> own_nodes(const JobId& job) {
  if (!is_on_virtual_node(job)) {
    return std::vector{variable("BRIDLE_NODE")};
  }
  // It has a line for each.
  const std::string hosts = TRY(read_file(fmt::format("{}/hosts", kVirtualDirectory)));
  return virtual_names(job, split(hosts, "\n").size());
}

Result<StepStarted> place_own_step(const ExecRequest& request) {
  std::vector<std::string> nodes = TRY(own_nodes(request.id));
  if (!request.ranks) {
    return StepStarted{{request.node.empty() ? nodes.front() : request.node}};
  }
  if (!request.ranks->nodes.empty()) {
    return StepStarted{request.ranks->nodes};
  }
  const std::string slots = variable("BRIDLE_SLOTS");
  const RankRoom room{request.id, std::ssize(nodes),
                      std::max<int64_t>(to_number<int64_t>(slots.substr(0, slots.find('.'))).value_or(1), 1)};
  std::vector<int64_t> ranks = TRY(lay_out_ranks(room, request.ranks->tasks, request.ranks->tasks_per_node));
  nodes.resize(ranks.size());
  return StepStarted{std::move(nodes), std::move(ranks)};
}

Result<stream::Session> start_own_step(ExecRequest request, const std::vector<std::string>& nodes) {
  if (request.limits.memory || request.limits.wall_time) {
    say("in a job that CRIU saves, a step has the job's limits and none of its own");
  }
  const std::vector<std::string> all = TRY(own_nodes(request.id));
  const bool is_virtual = is_on_virtual_node(request.id);
  const std::string asking = encode(Request(std::move(request)));
  std::vector<Fd> connections;
  for (const std::string& node : nodes) {
    connections.push_back(TRY(is_virtual ? connect_to_server(all, node) : start_child()));
    TRY(send_frame(connections.back().get(), asking));
  }
  return stream::Session(stream::route_directly(std::move(connections)), nodes);
}

}  // namespace bridle::cli
