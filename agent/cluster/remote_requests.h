#pragma once

#include <map>

#include "agent/core/call.h"
#include "agent/lifecycle/lifecycle.h"
#include "common/rpc/remote_calls.h"

namespace bridle::agent {

class Link;

// Requests that pass between this node and the controller.
class RemoteRequests {
 public:
  // Carries out a request as if it had come over the agent's socket.
  using Handler = std::function<Status(const Call&, Request)>;

  RemoteRequests(Link& link, Handler handler);

  // For one of our callers, whose uid we vouch for.
  void ask(const Call& call, Request request);
  void on_response(RpcResponse response) { client_.on_response("", std::move(response)); }
  void repeat();
  // The connection of a request that is the agent's own.
  [[nodiscard]] std::weak_ptr<const void> for_ever() const { return for_ever_; }

  // For a caller on any node.
  void on_request(RpcRequest rpc);

 private:
  void on_reply(const Call& call, const RpcRequest& rpc, const std::optional<Reply>& reply);
  Status carry_out(const Call& call, RpcRequest rpc);

  Link& link_;
  Handler handler_;
  RpcClient client_;
  RpcServer server_;
  std::shared_ptr<const void> for_ever_ = std::make_shared<char>();
  Watch timer_;
};

}  // namespace bridle::agent
