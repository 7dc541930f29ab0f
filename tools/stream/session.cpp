#include "tools/stream/session.h"

#include "common/proto/wire.h"
#include "tools/client/waiting.h"

namespace bridle::stream {

Result<Session> Session::open(const AttachRequest& request) {
  return Session(TRY(route_through_agent(request)), request.peers);
}

void Session::send_what_is_due() {
  const Instant now = instant_now();
  for (size_t place = 0; place < peers.size(); ++place) {
    for (const Packet& packet : peers[place].packets_due(now)) {
      if (!peers[place].is_gone) {
        route_->send(place, peers[place], encode(packet));
      }
    }
  }
}

Status Session::turn(std::vector<pollfd>& others, Instant deadline) {
  deadline = std::min(deadline, route_->prepare(peers));
  send_what_is_due();
  for (const Peer& peer : peers) {
    deadline = std::min(deadline, peer.deadline());
  }
  const size_t count = others.size();
  route_->watch(others);
  TRY(cli::poll_until(others, deadline));
  route_->serve(std::span(others).subspan(count), peers);
  others.resize(count);
  return {};
}

}  // namespace bridle::stream
