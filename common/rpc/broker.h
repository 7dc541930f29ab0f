#pragma once

#include <span>

#include "common/config/broker_settings.h"
#include "common/proto/cluster_messages.h"
#include "common/runtime/event_loop.h"
#include "common/runtime/log.h"

namespace bridle {

// A connection to NATS, which is made and remade in the background. What is sent without one is dropped.
//
// The broker lets a node publish only to bridle.from.NAME, and hear only bridle.to.NAME. So the subject says
// who speaks, and the payload is never asked. Likewise for streams, whose subjects are bridle.stream.TO.FROM.
class Broker {
 public:
  struct Message {
    std::string node;  // the last word of its subject
    ClusterMessage message;
  };
  struct Listener {
    std::function<void(std::span<Message>)> on_messages;
    std::function<void()> on_connect;
  };

  // Both of the listener's functions are called on the loop. `log`, if given, hears of each connection and
  // loss, and of messages that could not be sent or read.
  static Result<std::unique_ptr<Broker>> open(EventLoop& loop, const Log* log, const BrokerSettings& settings,
                                              const std::string& subject, Listener listener,
                                              std::optional<int64_t> session = std::nullopt);
  Broker(const Broker&) = delete;
  Broker& operator=(const Broker&) = delete;
  // Gives what is still to be sent a moment to go.
  ~Broker();

  // Never waits: another thread encodes and sends messages, in order, and a long one in pieces. It holds the
  // message until then.
  void publish(std::string subject, std::shared_ptr<const ClusterMessage> message);
  void publish(std::string subject, ClusterMessage message) {
    publish(std::move(subject), std::make_shared<const ClusterMessage>(std::move(message)));
  }
  // Tells this daemon from those before it. Once a peer has heard it, their late messages are dropped.
  // Unless `open` was given one, it is the time.
  [[nodiscard]] int64_t session() const;
  // Why there is no connection, if there is none.
  [[nodiscard]] std::optional<std::string> trouble() const;

  static std::string from_node(std::string_view name) { return fmt::format("bridle.from.{}", name); }
  static std::string to_node(std::string_view name) { return fmt::format("bridle.to.{}", name); }

  static std::string between(std::string_view from, std::string_view to) {
    return fmt::format("bridle.stream.{}.{}", to, from);
  }

 private:
  struct Shared;
  Broker() = default;

  std::shared_ptr<Shared> shared_;
  Watch watch_;
};

}  // namespace bridle
