#include "agent/steps/stream_relay.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cctype>
#include <span>

#include "common/proto/wire.h"

namespace bridle::agent {
namespace {

constexpr size_t kMostUnsentToAnEnd = 4 << 20;
constexpr size_t kMostUnsentToAUser = 64 << 20;
constexpr size_t kMostUnpublished = 32 << 20;
// What a datagram takes beside its payload.
constexpr size_t kOverhead = 1024;
constexpr size_t kMostClosedEnds = 1024;
constexpr size_t kMostPeers = 100'000;
// Deadlines are served in between.
constexpr int kMostReadAtOnce = 16;

// It becomes one word of a subject.
bool is_node_name(std::string_view name) {
  return !name.empty() && name.size() < 64 && std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  });
}

}  // namespace

bool is_stream_token(std::string_view token) {
  return !token.empty() && token.size() <= 64 &&
         token.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

Status StreamRelay::attach(const Call& call, const AttachRequest& request) {
  if (!is_stream_token(request.token) || request.peers.empty() || request.peers.size() > kMostPeers ||
      !std::ranges::all_of(request.peers, is_node_name)) {
    return fail("a stream needs a token, and the names of its other nodes");
  }
  const Address address{call.caller->identity.uid, request.token, request.is_step};
  if (ends_.contains(address) || closed_.contains(address)) {
    return fail("that end of the stream has been taken");
  }
  TRY(request.peers == std::vector{core_.settings.cluster.name} ? Status() : open_broker());
  End& end = ends_[address];
  end.client = call.take_socket();
  end.peers = {request.peers.begin(), request.peers.end()};
  end.watch =
      core_.loop.on_ready(end.client.socket.get(), EPOLLIN, [this, address] { on_ready(Address(address)); });
  // The socket is empty, so this fits.
  return send_frame(end.client.socket.get(), encode(Reply(Done{}))).or_else([](const Error& /*it_has_gone*/) {
    return Status();
  });
}

Status StreamRelay::open_broker() {
  const auto on_messages = [this](std::span<Broker::Message> messages) {
    for (auto& [node, message] : messages) {
      if (auto* datagram = std::get_if<Datagram>(&message)) {
        receive(node, std::move(*datagram));
      }
    }
  };
  const auto on_connect = [this] {
    for (auto& [address, end] : ends_) {
      pass_to(address, end, {.has_new_route = true});
    }
  };
  if (const ClusterSettings& settings = core_.settings.cluster; !broker_) {
    broker_ = TRY(Broker::open(core_.loop, nullptr, settings.broker, Broker::between("*", settings.name),
                               {on_messages, on_connect}));
  }
  return {};
}

void StreamRelay::on_ready(const Address& address) {
  End& end = ends_.at(address);
  flush(address, end);
  for (int count = 0; count < kMostReadAtOnce; ++count) {
    const auto frame = end.reader.read(end.client.socket.get());
    if (frame && !*frame) {
      return;
    }
    auto datagram = frame ? decode<Datagram>((*frame)->bytes) : Failure(frame.error());
    if (!datagram || !end.peers.contains(datagram->node)) {
      close(address);
      return;
    }
    send(address, datagram->node, {.payload = std::move(datagram->payload)});
  }
}

void StreamRelay::close(const Address& address) {
  const auto closing = ends_.extract(address);
  unsent_by_user_[address.uid] -= closing.mapped().unsent_bytes;
  closed_.insert(closing_order_.emplace_back(address));
  if (closing_order_.size() > kMostClosedEnds) {
    closed_.erase(closing_order_.front());
    closing_order_.pop_front();
  }
  for (const std::string& node : closing.mapped().peers) {
    send(address, node, {.is_gone = true});
  }
  // Or else it would go on knocking at a broker that refuses it.
  if (ends_.empty() && broker_ && broker_->trouble()) {
    broker_ = nullptr;
  }
}

void StreamRelay::send(const Address& from, const std::string& node, Datagram datagram) {
  const std::string& own_name = core_.settings.cluster.name;
  const size_t size = datagram.payload.size() + kOverhead;
  datagram.token = from.token;
  datagram.uid = from.uid;
  datagram.is_for_step = !from.is_step;
  if (node == own_name) {
    receive(node, std::move(datagram));
  } else if (const auto trouble = broker_ ? broker_->trouble() : "it is not in use") {
    if (const auto sender = ends_.find(from); sender != ends_.end()) {
      pass_to(from, sender->second, {.trouble = trouble});
    }
  } else if (*unpublished_bytes_ < kMostUnpublished) {
    *unpublished_bytes_ += size;
    // The broker's thread lets go of it once it is sent.
    const auto release = [size, unpublished = unpublished_bytes_](const ClusterMessage* message) {
      *unpublished -= size;
      std::default_delete<const ClusterMessage>()(message);
    };
    broker_->publish(Broker::between(own_name, node),
                     std::shared_ptr<const ClusterMessage>(
                         std::make_unique<ClusterMessage>(std::move(datagram)).release(), release));
  }
}

void StreamRelay::receive(const std::string& node, Datagram datagram) {
  const Address address{datagram.uid, datagram.token, datagram.is_for_step};
  if (const auto end = ends_.find(address); end != ends_.end() && end->second.peers.contains(node)) {
    pass_to(address, end->second,
            {.node = node, .payload = std::move(datagram.payload), .is_gone = datagram.is_gone});
  } else if (!datagram.is_gone && closed_.contains(address)) {
    send(address, node, {.is_gone = true});
  }
}

void StreamRelay::pass_to(const Address& address, End& end, const Datagram& datagram) {
  size_t& of_user = unsent_by_user_[address.uid];
  if (end.unsent_bytes < kMostUnsentToAnEnd && of_user < kMostUnsentToAUser &&
      datagram.payload.size() < kLargestDatagram) {
    const size_t size = end.unsent.emplace_back(framed(encode(datagram))).size();
    end.unsent_bytes += size;
    of_user += size;
    flush(address, end);
  }
}

// An end that has gone is closed when it is next read.
void StreamRelay::flush(const Address& address, End& end) {
  while (!end.unsent.empty()) {
    std::string& frame = end.unsent.front();
    const ssize_t count = ::send(end.client.socket.get(), frame.data(), frame.size(), MSG_NOSIGNAL);
    if (count <= 0) {
      break;
    }
    end.unsent_bytes -= count;
    unsent_by_user_[address.uid] -= count;
    if (frame.erase(0, count).empty()) {
      end.unsent.pop_front();
    }
  }
  end.watch.set_poll_events(EPOLLIN | (end.unsent.empty() ? 0U : EPOLLOUT));
}

}  // namespace bridle::agent
