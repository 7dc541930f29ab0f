#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "common/proto/framing.h"
#include "common/proto/wire.h"
#include "tools/stream/route.h"

namespace bridle::stream {
namespace {

// Beyond the channels' windows, all is a repeat.
constexpr size_t kMostUnsent = (kChannels + 1) * kWindow;
constexpr int kMostFramesInATurn = 32;

class DirectRoute final : public Route {
 public:
  explicit DirectRoute(std::vector<Fd> sockets) {
    for (Fd& socket : sockets) {
      constexpr int kOn = 1;
      setsockopt(socket.get(), SOL_TCP, TCP_NODELAY, &kOn, sizeof(kOn));
      fcntl(socket.get(), F_SETFL, O_NONBLOCK);
      connections_.push_back({.socket = std::move(socket)});
    }
  }

  Instant prepare(std::span<Peer> /*peers*/) override { return Instant::max(); }

  void send(size_t place, const Peer& /*peer*/, std::string payload) override {
    if (Connection& connection = connections_[place]; connection.unsent.size() < kMostUnsent) {
      connection.unsent += framed(payload);
      flush(connection);
    }
  }

  void watch(std::vector<pollfd>& watched) const override {
    for (const Connection& connection : connections_) {
      watched.push_back({connection.socket.get(),
                         static_cast<int16_t>(connection.unsent.empty() ? POLLIN : POLLIN | POLLOUT)});
    }
  }

  void serve(std::span<const pollfd> watched, std::span<Peer> peers) override {
    for (size_t place = 0; place < connections_.size(); ++place) {
      if (watched[place].revents != 0) {
        flush(connections_[place]);
        read(connections_[place], peers[place]);
      }
    }
  }

 private:
  struct Connection {
    Fd socket;
    FrameReader reader{2 * kLargestDatagram};
    std::string unsent;
  };

  // A connection that has failed is closed when it is next read.
  static void flush(Connection& connection) {
    const ssize_t count =
        ::send(connection.socket.get(), connection.unsent.data(), connection.unsent.size(), MSG_NOSIGNAL);
    connection.unsent.erase(0, std::max<ssize_t>(count, 0));
  }

  static void read(Connection& connection, Peer& peer) {
    for (int count = 0; count < kMostFramesInATurn; ++count) {
      const auto frame = connection.reader.read(connection.socket.get());
      if (!frame) {
        connection = {};
        peer.is_gone = true;
      }
      if (!frame || !*frame) {
        return;
      }
      if (auto packet = decode<Packet>((*frame)->bytes)) {
        peer.take(*std::move(packet), instant_now());
      }
    }
  }

  std::vector<Connection> connections_;
};

}  // namespace

std::unique_ptr<Route> route_directly(std::vector<Fd> connections) {
  return std::make_unique<DirectRoute>(std::move(connections));
}

}  // namespace bridle::stream
