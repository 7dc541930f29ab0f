// How the packets of a stream reach the other ends. A route may lose any, since the peers send them again.
#pragma once

#include <poll.h>

#include <span>

#include "common/proto/messages.h"
#include "common/util/handles.h"
#include "tools/stream/peer.h"

namespace bridle::stream {

class Route {
 public:
  virtual ~Route() = default;

  // Before each turn. Returns when it wants the next at the latest.
  virtual Instant prepare(std::span<Peer> peers) = 0;
  virtual void send(size_t place, const Peer& peer, std::string payload) = 0;
  virtual void watch(std::vector<pollfd>& watched) const = 0;
  // `watched` is what `watch` added, after the poll.
  virtual void serve(std::span<const pollfd> watched, std::span<Peer> peers) = 0;

  // Why this node cannot reach the others, as far as is known.
  std::optional<std::string> trouble;
};

// Through the node's agent and the broker. It connects again whenever it has lost the agent.
Result<std::unique_ptr<Route>> route_through_agent(AttachRequest request);

// Over a connection to each peer, within a job's private network. So the stream is saved with the job.
std::unique_ptr<Route> route_directly(std::vector<Fd> connections);

}  // namespace bridle::stream
