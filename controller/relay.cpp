// Requests that come from nodes, and those that go to them. Each is repeated until it is answered.

#include <algorithm>

#include "controller/cluster.h"

namespace bridle::controller {
namespace {

constexpr Duration kRelayPatience = std::chrono::seconds(10);
constexpr Duration kShowPatience = std::chrono::seconds(1);

Call call_from(const Cluster& cluster, const std::string& node, const Principal& caller) {
  const ControllerAccess& access = cluster.settings.access;
  Call call{.caller = {caller.uid, caller.user, caller.groups}};
  const bool claims_operator =
      authorise({.operators = access.operators}, call.caller, Act::kDrain).has_value();
  call.is_operator = claims_operator && std::ranges::count(access.operator_nodes, node) > 0;
  call.is_vouched_for = access.uids.holds(caller.uid);
  return call;
}

Status serve_any(Cluster& cluster, const Call& call, const Request& request) {
  return std::visit(
      [&](const auto& kind) -> Status {
        if constexpr (requires { serve(cluster, call, kind); }) {
          return serve(cluster, call, kind);
        } else {
          return serve_on_nodes(cluster, call, kind);
        }
      },
      request);
}

}  // namespace

void hear_question(Cluster& cluster, const std::string& node, const Question& question) {
  auto& open = cluster.questions[fmt::format("{} {}", node, question.number)];
  if (open) {
    open->asked = instant_now();
    cluster.outbox.emplace_back(node, Answer{question.number, open->reply});
    return;
  }
  open = std::make_shared<OpenQuestion>(OpenQuestion{instant_now()});
  Call call = call_from(cluster, node, question.caller);
  call.interest = open;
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
  if (const Status served = serve_any(cluster, call, question.request); !served) {
    call.refuse(served.error());
  }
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

void relay(Cluster& cluster, const Call& call, const std::vector<std::string>& nodes, const Request& request,
           const std::function<void(std::vector<Reply>)>& done) {
  const auto replies = std::make_shared<std::vector<Reply>>(nodes.size());
  const auto missing = std::make_shared<size_t>(nodes.size());
  const bool is_patient = !std::holds_alternative<ShowRequest>(request);
  for (size_t index = 0; index < nodes.size(); ++index) {
    const Question question{fmt::format("{}.{}", cluster.session, ++cluster.relays_sent),
                            {call.caller.uid, call.caller.user},
                            request,
                            call.is_operator};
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
