#pragma once

#include <map>

#include "agent/api/call.h"
#include "common/proto/cluster_messages.h"

namespace bridle {

// Requests that pass between this node and the controller. Each is repeated until it is answered, and carried
// out once.
class Questions {
 public:
  explicit Questions(Node& node) : node_(node) {}

  // For one of our callers, whose uid we vouch for.
  void ask(const Call& call, Request request);
  void hear(const Answer& answer);
  void repeat();

  // For a caller on any node.
  void answer(Question question);

 private:
  struct Asked {
    Call call;
    std::shared_ptr<const ClusterMessage> message;  // which the broker holds too, until it has sent it
    Instant heard;
  };
  struct Answered {
    Instant asked;
    std::optional<Reply> reply;
  };

  Status carry_out(const Call& call, Question question);

  Node& node_;
  const std::string session_ = random_name();
  int64_t count_ = 0;
  std::map<std::string, Asked> asked_;
  std::map<std::string, std::shared_ptr<Answered>> answered_;
  Watch timer_;
};

}  // namespace bridle
