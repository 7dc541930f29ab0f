#include "tools/stream/session.h"

#include <sys/socket.h>

#include "common/proto/framing.h"
#include "common/proto/wire.h"
#include "tools/client/client.h"

namespace bridle::stream {
namespace {

constexpr Duration kReconnectInterval = std::chrono::milliseconds(100);
constexpr int kMostReadInATurn = 32;

// The agent takes a connection that closes for an end that has gone, so we never give up on one that it has.
Fd patient(Fd socket) {
  const timeval for_ever{};
  setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &for_ever, sizeof(for_ever));
  return socket;
}

}  // namespace

Result<Session> Session::open(AttachRequest request) {
  Session session;
  cli::Client client;
  TRY(client.ask_for<Done>(request, {.outlasts_quotas = true}));
  session.socket_ = patient(client.take_socket());
  for (const std::string& node : request.peers) {
    session.places_[node] = session.peers.size();
    session.peers.emplace_back(node);
  }
  session.request_ = std::move(request);
  return session;
}

void Session::start_over() {
  trouble.reset();
  for (Peer& peer : peers) {
    peer.start_over();
  }
}

void Session::reconnect() {
  cli::Client client;
  if (const auto done =
          client.ask_once(request_, std::chrono::days(1)).and_then(cli::Client::answer_in<Done>);
      !done) {
    trouble = done.error().message;
    return;
  }
  socket_ = patient(client.take_socket());
  start_over();
}

void Session::send_what_is_due() {
  const Instant now = instant_now();
  for (Peer& peer : peers) {
    for (const Packet& packet : peer.packets_due(now)) {
      // A connection that has failed is closed when it is next read.
      if (socket_ && !peer.is_gone) {
        std::ignore =
            send_frame(socket_.get(), encode(Datagram{.node = peer.node, .payload = encode(packet)}));
      }
    }
  }
}

void Session::read_datagrams() {
  for (int count = 0;
       count < kMostReadInATurn && (count == 0 || cli::wait_readable(socket_.get(), Duration(0)) == true);
       ++count) {
    const auto datagram = receive_frame(socket_.get(), 2 * kLargestDatagram).and_then([](const Frame& frame) {
      return decode<Datagram>(frame.bytes);
    });
    if (!datagram) {
      socket_.reset();
      return;
    }
    if (datagram->has_new_route) {
      start_over();
    } else if (datagram->trouble) {
      trouble = fmt::format(
          "this node has no broker for streams ({}); after an upgrade, the brokers need `bridle-controller "
          "update-brokers`",
          *datagram->trouble);
    } else if (const auto place = places_.find(datagram->node); place != places_.end()) {
      Peer& peer = peers[place->second];
      peer.is_gone |= datagram->is_gone;
      if (auto packet = decode<Packet>(datagram->payload); packet && !peer.is_gone) {
        peer.take(*std::move(packet), instant_now());
      }
    }
  }
}

Status Session::turn(std::vector<pollfd>& others, Instant deadline) {
  if (!socket_) {
    reconnect();
  }
  send_what_is_due();
  deadline = socket_ ? deadline : std::min(deadline, instant_now() + kReconnectInterval);
  for (const Peer& peer : peers) {
    deadline = std::min(deadline, peer.deadline());
  }
  others.push_back({socket_.get(), POLLIN});
  TRY(cli::poll_until(others, deadline));
  if (others.back().revents != 0) {
    read_datagrams();
  }
  others.pop_back();
  return {};
}

}  // namespace bridle::stream
