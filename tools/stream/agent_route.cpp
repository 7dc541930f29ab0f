#include <sys/socket.h>

#include <map>

#include "common/proto/framing.h"
#include "common/proto/wire.h"
#include "tools/client/client.h"
#include "tools/stream/route.h"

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

class AgentRoute final : public Route {
 public:
  AgentRoute(AttachRequest request, Fd socket)
      : request_(std::move(request)), socket_(patient(std::move(socket))) {
    for (const std::string& node : request_.peers) {
      places_.emplace(node, places_.size());
    }
  }

  Instant prepare(std::span<Peer> peers) override {
    if (!socket_) {
      reconnect(peers);
    }
    return socket_ ? Instant::max() : instant_now() + kReconnectInterval;
  }

  // A connection that has failed is closed when it is next read.
  void send(size_t /*place*/, const Peer& peer, std::string payload) override {
    if (socket_) {
      std::ignore =
          send_frame(socket_.get(), encode(Datagram{.node = peer.node, .payload = std::move(payload)}));
    }
  }

  void watch(std::vector<pollfd>& watched) const override { watched.push_back({socket_.get(), POLLIN}); }

  void serve(std::span<const pollfd> watched, std::span<Peer> peers) override {
    for (int count = 0; count < kMostReadInATurn && watched.front().revents != 0 &&
                        (count == 0 || cli::wait_readable(socket_.get(), Duration(0)) == true);
         ++count) {
      const auto datagram =
          receive_frame(socket_.get(), 2 * kLargestDatagram).and_then([](const Frame& frame) {
            return decode<Datagram>(frame.bytes);
          });
      if (!datagram) {
        socket_.reset();
        return;
      }
      take(*datagram, peers);
    }
  }

 private:
  void start_over(std::span<Peer> peers) {
    trouble.reset();
    for (Peer& peer : peers) {
      peer.start_over();
    }
  }

  void reconnect(std::span<Peer> peers) {
    cli::Client client;
    if (const auto done =
            client.ask_once(request_, std::chrono::days(1)).and_then(cli::Client::answer_in<Done>);
        !done) {
      trouble = done.error().message;
      return;
    }
    socket_ = patient(client.take_socket());
    start_over(peers);
  }

  void take(const Datagram& datagram, std::span<Peer> peers) {
    if (datagram.has_new_route) {
      start_over(peers);
    } else if (datagram.trouble) {
      trouble = fmt::format(
          "this node has no broker for streams ({}); after an upgrade, the brokers need `bridle-controller "
          "update-brokers`",
          *datagram.trouble);
    } else if (const auto place = places_.find(datagram.node); place != places_.end()) {
      Peer& peer = peers[place->second];
      peer.is_gone |= datagram.is_gone;
      if (auto packet = decode<Packet>(datagram.payload); packet && !peer.is_gone) {
        peer.take(*std::move(packet), instant_now());
      }
    }
  }

  AttachRequest request_;
  std::map<std::string, size_t> places_;
  Fd socket_;
};

}  // namespace

Result<std::unique_ptr<Route>> route_through_agent(AttachRequest request) {
  cli::Client client;
  TRY(client.ask_for<Done>(request, {.outlasts_quotas = true}));
  return std::make_unique<AgentRoute>(std::move(request), client.take_socket());
}

}  // namespace bridle::stream
