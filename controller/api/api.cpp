#include "controller/api/api.h"

#include "controller/api/array_requests.h"
#include "controller/rounds/intake.h"
#include "controller/rounds/rounds.h"
#include "enforce/policy/requests.h"

namespace bridle::controller {
namespace {

constexpr Duration kRelayPatience = std::chrono::seconds(10);
constexpr Duration kShowPatience = std::chrono::seconds(1);

// Until then the store may be behind the nodes. The node asks again with the heartbeat that is asked of it.
bool must_wait(Cluster& cluster, const std::string& node, const RpcRequest& rpc) {
  const auto member = cluster.members.find(node);
  const bool is_caught_up = member != cluster.members.end() && member->second.is_caught_up;
  if (std::holds_alternative<NodesRequest>(rpc.request) || (is_caught_up && cluster.resync.is_settled)) {
    return false;
  }
  if (member == cluster.members.end() || !member->second.is_up) {
    cluster.round.orders[node].wants_heartbeat = true;
  }
  send_after_commit(cluster, node, RpcResponse{rpc.number});
  return true;
}

SendMessage after_commit(Cluster& cluster) {
  return [&cluster](const std::string& node, std::shared_ptr<const ClusterMessage> message) {
    cluster.round.outbox.emplace_back(node, std::move(message));
  };
}

// The last controller may have committed it, and gone before it could answer.
void serve_once(Api& api, Call call, const Request& request) {
  ClusterStore& store = api.cluster.store;
  if (const auto earlier = store.reply_to(call.number).value_or(std::nullopt)) {
    call.reply(*earlier);
    return;
  }
  const auto* reserve = std::get_if<ReserveRequest>(&request);
  if (reserve == nullptr || reserve->create || reserve->remove) {
    call.reply = [&store, number = call.number, send = call.reply](const Reply& reply) {
      if (!std::holds_alternative<Refusal>(reply)) {
        store.put_reply(number, reply);
      }
      send(reply);
    };
  }
  serve_any(api, std::move(call), request);
}

}  // namespace

Api::Api(Cluster& its_cluster)
    : cluster(its_cluster), client(cluster.session, after_commit(cluster)), server(after_commit(cluster)) {}

void serve_any(Api& api, Call call, const Request& request) {
  const RequestRule rule = rule_for(request);
  call.act = rule.on_job;
  const Status served = std::visit(
      [&](const auto& kind) -> Status {
        TRY(rule.needs ? may(call, *rule.needs) : Status());
        if (TRY(serve_on_tasks(api, call, request))) {
          return {};
        }
        if constexpr (requires { serve(api, call, kind); }) {
          return serve(api, call, kind);
        } else {
          return rule.route == Route::kJobsNodes ? serve_on_nodes(api, call, kind)
                                                 : fail("the controller has no part in that request");
        }
      },
      request);
  if (!served) {
    call.refuse(served.error());
  }
}

void on_request(Api& api, const std::string& node, const RpcRequest& rpc) {
  if (must_wait(api.cluster, node, rpc)) {
    return;
  }
  if (const auto responder = api.server.accept(node, rpc.number, rule_for(rpc.request).is_repeatable)) {
    Call call = call_from(api.cluster, node, rpc.caller);
    call.inside = rpc.inside;
    call.interest = responder->interest;
    call.reply = responder->reply;
    call.number = fmt::format("{}/{}", node, rpc.number);
    const bool fails_if_repeated = std::holds_alternative<BankRequest>(rpc.request) ||
                                   std::holds_alternative<ReserveRequest>(rpc.request);
    (fails_if_repeated ? serve_once : serve_any)(api, call, rpc.request);
  }
}

void relay(Api& api, const Call& call, const std::vector<std::string>& nodes, Request request,
           const std::function<void(std::vector<Reply>)>& done) {
  const JobId* id = job_named_in(request);
  const PartId part = id != nullptr ? api.cluster.jobs.at(*id)->runtime.desired.id : PartId();
  const auto replies = std::make_shared<std::vector<Reply>>(nodes.size());
  const auto missing = std::make_shared<size_t>(nodes.size());
  const bool is_patient = !std::holds_alternative<ShowRequest>(request);
  for (size_t index = 0; index < nodes.size(); ++index) {
    const auto take = [replies, missing, index, done, node = nodes[index]](const RpcRequest& /*asked*/,
                                                                           std::optional<Reply> reply) {
      replies->at(index) = std::move(reply).value_or(
          Refusal{.message = node + " does not answer; `bridle nodes` shows whether it is up"});
      if (--*missing == 0) {
        done(std::move(*replies));
      }
    };
    // By this the node knows a signal that the last controller has passed on already.
    const std::string number = std::holds_alternative<SignalRequest>(request) && !call.number.empty()
                                   ? fmt::format("{}/{}/{}", call.number, part.job.text, nodes[index])
                                   : "";
    api.client.start(
        {number, {call.caller.uid, call.caller.user}, request, call.is_operator, call.inside, part},
        {nodes[index], is_patient ? kRelayPatience : kShowPatience, is_patient, std::nullopt, take});
  }
}

}  // namespace bridle::controller
