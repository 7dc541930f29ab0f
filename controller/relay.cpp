// Requests that come from nodes, and those that go to them. Each is repeated until it is answered.

#include <algorithm>

#include "controller/cluster.h"

namespace bridle::controller {
namespace {

constexpr Duration kRelayPatience = std::chrono::seconds(10);
constexpr Duration kShowPatience = std::chrono::seconds(1);

// Until then the store may be behind the nodes. The node asks again with the heartbeat that is asked of it.
bool must_wait(Cluster& cluster, const std::string& node, const Question& question) {
  const auto member = cluster.members.find(node);
  const bool is_caught_up = member != cluster.members.end() && member->second.is_caught_up;
  if (std::holds_alternative<NodesRequest>(question.request) || (is_caught_up && cluster.resync.is_settled)) {
    return false;
  }
  if (member == cluster.members.end() || !member->second.is_up) {
    cluster.orders[node].wants_heartbeat = true;
  }
  cluster.outbox.emplace_back(node, Answer{question.number});
  return true;
}

}  // namespace

Call call_from(const Cluster& cluster, const std::string& node, const Principal& caller) {
  const ControllerAccess& access = cluster.settings.access;
  Call call{.caller = {caller.uid, caller.user, caller.groups}, .node = node};
  call.is_operator =
      is_listed(access.operators, call.caller) && std::ranges::count(access.operator_nodes, node) > 0;
  call.caller.is_cluster_operator = call.is_operator;
  call.is_vouched_for = access.uids.holds(caller.uid);
  return call;
}

void serve_any(Cluster& cluster, const Call& call, const Request& request) {
  const Status served = std::visit(
      [&](const auto& kind) -> Status {
        if constexpr (requires { serve(cluster, call, kind); }) {
          return serve(cluster, call, kind);
        } else {
          return serve_on_nodes(cluster, call, kind);
        }
      },
      request);
  if (!served) {
    call.refuse(served.error());
  }
}

void hear_question(Cluster& cluster, const std::string& node, const Question& question) {
  if (must_wait(cluster, node, question)) {
    return;
  }
  auto& open = cluster.questions[fmt::format("{} {}", node, question.number)];
  if (open) {
    open->asked = instant_now();
    cluster.outbox.emplace_back(node, Answer{question.number, open->reply});
    return;
  }
  open = std::make_shared<OpenQuestion>(OpenQuestion{instant_now()});
  Call call = call_from(cluster, node, question.caller);
  call.interest = open;
  call.inside = question.inside;
  call.reply = [&cluster, node, number = question.number, weak = std::weak_ptr(open)](Reply reply) {
    // A list is large, and may as well be made again.
    if (std::holds_alternative<JobList>(reply) || std::holds_alternative<EventList>(reply) ||
        std::holds_alternative<NodeList>(reply) || std::holds_alternative<ShareReport>(reply) ||
        std::holds_alternative<ExecOutput>(reply)) {
      cluster.questions.erase(fmt::format("{} {}", node, number));
    } else if (const auto kept = weak.lock()) {
      kept->reply = reply;
    }
    cluster.outbox.emplace_back(node, Answer{number, std::move(reply)});
  };
  serve_any(cluster, call, question.request);
}

void hear_answer(Cluster& cluster, const std::string& node, Answer answer) {
  const auto found = cluster.relays.find(answer.number);
  if (found == cluster.relays.end() || found->second.node != node) {
    return;
  }
  if (answer.reply) {
    cluster.relays.extract(found).mapped().done(std::move(*answer.reply));
  } else if (found->second.is_patient) {
    found->second.deadline = instant_now() + kRelayPatience;
  }
}

void repeat_relays(Cluster& cluster) {
  std::vector<Relay> overdue;
  std::erase_if(cluster.relays, [&](const auto& entry) {
    const Relay& open = entry.second;
    const bool is_overdue = instant_now() >= open.deadline;
    is_overdue ? overdue.push_back(open) : cluster.outbox.push_back({open.node, open.question});
    return is_overdue;
  });
  for (const Relay& open : overdue) {
    open.done(Refusal{.message = open.node + " does not answer; `bridle nodes` shows whether it is up"});
  }
}

void relay(Cluster& cluster, const Call& call, const std::vector<std::string>& nodes, Request request,
           const std::function<void(std::vector<Reply>)>& done) {
  const JobId* id = job_named_in(request);
  const PartId part = id != nullptr ? cluster.jobs.at(*id)->course.terms.id : PartId();
  const auto replies = std::make_shared<std::vector<Reply>>(nodes.size());
  const auto missing = std::make_shared<size_t>(nodes.size());
  const bool is_patient = !std::holds_alternative<ShowRequest>(request);
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Question question{fmt::format("{}.{}", cluster.session, ++cluster.relays_sent),
                            {call.caller.uid, call.caller.user},
                            request,
                            call.is_operator,
                            call.inside,
                            part};
    cluster.outbox.emplace_back(nodes[index], question);
    cluster.relays[question.number] = {nodes[index], question,
                                       instant_now() + (is_patient ? kRelayPatience : kShowPatience),
                                       is_patient, [replies, missing, index, done](Reply reply) {
                                         replies->at(index) = std::move(reply);
                                         if (--*missing == 0) {
                                           done(std::move(*replies));
                                         }
                                       }};
  }
}

}  // namespace bridle::controller
