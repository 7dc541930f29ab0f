// Passes datagrams between the ends of streams: a step on one node, and the command that started it on
// another.
//
// It keeps nothing that a stream needs. The ends send again whatever is lost, so it drops what it has no room
// for, and a restart of the agent or the broker costs only time. A datagram reaches an end only if it has
// that end's token, comes from a node that the end has named, and was sent by the same user.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <set>

#include "agent/core/call.h"
#include "agent/core/core.h"
#include "common/proto/framing.h"
#include "common/rpc/broker.h"

namespace bridle::agent {

bool is_stream_token(std::string_view token);

class StreamRelay {
 public:
  explicit StreamRelay(Core& core) : core_(core) {}

  // Takes the call's connection, and answers on it.
  Status attach(const Call& call, const AttachRequest& request);

 private:
  struct Address {
    uid_t uid = 0;
    std::string token;
    bool is_step = false;

    auto operator<=>(const Address&) const = default;
  };

  struct End {
    ClientSocket client;
    std::set<std::string> peers;
    FrameReader reader{kLargestDatagram};
    std::deque<std::string> unsent;
    size_t unsent_bytes = 0;
    Watch watch;
  };

  Status open_broker();
  void on_ready(const Address& address);
  void close(const Address& address);
  void send(const Address& from, const std::string& node, Datagram datagram);
  void receive(const std::string& node, Datagram datagram);
  void pass_to(const Address& address, End& end, const Datagram& datagram);
  void flush(const Address& address, End& end);

  Core& core_;
  // Its own connection, so that a heartbeat never waits behind a stream. It is made when one needs it.
  std::unique_ptr<Broker> broker_;
  std::shared_ptr<std::atomic<size_t>> unpublished_bytes_ = std::make_shared<std::atomic<size_t>>(0);
  std::map<Address, End> ends_;
  std::map<uid_t, size_t> unsent_by_user_;
  // The latest ends that have closed, so that a peer which missed the news is told again.
  std::set<Address> closed_;
  std::deque<Address> closing_order_;
};

}  // namespace bridle::agent
