// Requests between a node and the controller, in either direction. The broker may lose any message, so the
// client repeats a request until it is answered, and the server carries it out once.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "common/proto/cluster_messages.h"

namespace bridle {

using SendMessage = std::function<void(const std::string& peer, std::shared_ptr<const ClusterMessage>)>;

class RpcClient {
 public:
  struct Call {
    std::string peer;
    Duration patience{};
    bool is_patient =
        true;  // the patience begins anew whenever the peer says that it has the request in hand
    std::optional<std::weak_ptr<const void>> interest;  // once it has expired, the call is dropped
    std::function<void(const RpcRequest& request, std::optional<Reply> reply)> done;  // no reply: a timeout
  };

  // `session` tells this process's requests from those of earlier ones.
  RpcClient(std::string session, SendMessage send) : session_(std::move(session)), send_(std::move(send)) {}

  // It numbers a request that has no number.
  void start(RpcRequest request, Call call);
  void on_response(const std::string& peer, RpcResponse response);
  // Call it about once a second, until it returns false.
  bool repeat();

 private:
  struct Open {
    Call call;
    std::shared_ptr<const ClusterMessage> message;  // which the broker holds too, until it has sent it
    Instant heard;
  };

  std::string session_;
  SendMessage send_;
  int64_t count_ = 0;
  std::map<std::string, Open> open_;
};

class RpcServer {
 public:
  struct Responder {
    std::weak_ptr<const void> interest;  // expires when the peer has stopped asking
    std::function<void(Reply)> reply;
  };

  explicit RpcServer(SendMessage send) : send_(std::move(send)) {}

  // Nothing for a repeat, which is answered here. The reply to a request that `is_repeatable` is not kept,
  // since it may be large.
  std::optional<Responder> accept(const std::string& peer, const std::string& number, bool is_repeatable);
  void forget_old_requests();

 private:
  struct Accepted {
    Instant asked;
    std::optional<Reply> reply;
  };

  SendMessage send_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Accepted>> accepted_;
};

}  // namespace bridle
