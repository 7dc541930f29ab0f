// One end of a stream: its connection to the node's agent, which it makes again whenever that is lost, and
// its peers.
#pragma once

#include <poll.h>

#include <map>

#include "common/proto/messages.h"
#include "common/util/handles.h"
#include "tools/stream/peer.h"

namespace bridle::stream {

class Session {
 public:
  static Result<Session> open(AttachRequest request);

  // Sends what is due, and waits until a peer has spoken, one of `others` is ready or the deadline has come.
  // It may return sooner.
  Status turn(std::vector<pollfd>& others, Instant deadline = Instant::max());
  void send_what_is_due();

  std::vector<Peer> peers;  // in the order of the request
  // Why this node cannot reach the others, as far as is known.
  std::optional<std::string> trouble;

 private:
  void reconnect();
  void read_datagrams();
  void start_over();

  AttachRequest request_;
  std::map<std::string, size_t> places_;
  Fd socket_;
};

}  // namespace bridle::stream
