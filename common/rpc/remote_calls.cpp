#include "common/rpc/remote_calls.h"

namespace bridle {

void RpcClient::start(RpcRequest request, Call call) {
  if (request.number.empty() || open_.contains(request.number)) {
    request.number = fmt::format("{}.{}", session_, ++count_);
  }
  const std::string number = request.number;
  const auto message = std::make_shared<const ClusterMessage>(std::move(request));
  send_(call.peer, message);
  open_[number] = {std::move(call), message, instant_now()};
}

void RpcClient::on_response(const std::string& peer, RpcResponse response) {
  const auto found = open_.find(response.number);
  if (found == open_.end() || found->second.call.peer != peer) {
    return;
  }
  if (response.reply) {
    const Open open = std::move(open_.extract(found).mapped());
    open.call.done(std::get<RpcRequest>(*open.message), std::move(response.reply));
  } else if (found->second.call.is_patient) {
    found->second.heard = instant_now();
  }
}

bool RpcClient::repeat() {
  std::vector<Open> overdue;
  std::erase_if(open_, [&](const auto& entry) {
    const auto& [call, message, heard] = entry.second;
    const bool is_overdue = instant_now() - heard >= call.patience;
    const bool is_wanted = !call.interest || !call.interest->expired();
    if (is_overdue) {
      overdue.push_back(entry.second);
    } else if (is_wanted && message.use_count() == 1) {
      send_(call.peer, message);
    }
    return is_overdue || !is_wanted;
  });
  for (const Open& open : overdue) {
    open.call.done(std::get<RpcRequest>(*open.message), std::nullopt);
  }
  return !open_.empty();
}

std::optional<RpcServer::Responder> RpcServer::accept(const std::string& peer, const std::string& number,
                                                      bool is_repeatable) {
  auto& known = accepted_[{peer, number}];
  if (known) {
    known->asked = instant_now();
    send_(peer, std::make_shared<const ClusterMessage>(RpcResponse{number, known->reply}));
    return std::nullopt;
  }
  known = std::make_shared<Accepted>(Accepted{instant_now()});
  return Responder{
      known, [this, peer, number, is_repeatable, weak = std::weak_ptr(known)](Reply reply) {
        if (const auto* refusal = std::get_if<Refusal>(&reply);
            is_repeatable || (refusal != nullptr && refusal->retry)) {
          accepted_.erase({peer, number});
        } else if (const auto kept = weak.lock()) {
          kept->reply = reply;
        }
        send_(peer, std::make_shared<const ClusterMessage>(RpcResponse{number, std::move(reply)}));
      }};
}

void RpcServer::forget_old_requests() {
  constexpr Duration kLifetime = std::chrono::seconds(30);
  std::erase_if(accepted_,
                [&](const auto& entry) { return instant_now() - entry.second->asked > kLifetime; });
}

}  // namespace bridle
