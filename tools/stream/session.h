// One end of a stream: its peers, and its route to them.
#pragma once

#include "tools/stream/route.h"

namespace bridle::stream {

class Session {
 public:
  Session(std::unique_ptr<Route> route, const std::vector<std::string>& nodes)
      : peers(nodes.begin(), nodes.end()), route_(std::move(route)) {}
  // Through the agent.
  static Result<Session> open(const AttachRequest& request);

  // Sends what is due, and waits until a peer has spoken, one of `others` is ready or the deadline has come.
  // It may return sooner.
  Status turn(std::vector<pollfd>& others, Instant deadline = Instant::max());
  void send_what_is_due();
  [[nodiscard]] const std::optional<std::string>& trouble() const { return route_->trouble; }

  std::vector<Peer> peers;  // in the order of the nodes

 private:
  std::unique_ptr<Route> route_;
};

}  // namespace bridle::stream
