// The other end of a stream. It turns datagrams, which may be lost, into channels that lose nothing and keep
// their order. Each channel has a window of its own, so a signal gets through while input is stuck.
#pragma once

#include <array>
#include <deque>
#include <string_view>

#include "common/util/units.h"
#include "tools/stream/messages.h"

namespace bridle::stream {

// kData is standard input on the way to a step, and standard output on the way back.
enum Channel : size_t { kControl, kData, kErrors, kChannels };

constexpr size_t kLargestSegment = 64 << 10;
constexpr int64_t kWindow = 512 << 10;
// Each end says something this often.
constexpr Duration kBeat = std::chrono::seconds(2);

class Outbound {
 public:
  // Anything may be written at any time, but only this keeps memory flat.
  [[nodiscard]] bool has_room() const { return !is_closed_ && end_ < consumed_ + kWindow; }
  void write(std::string_view data);
  void close();

 private:
  friend class Peer;

  std::deque<Segment> unacked_;
  size_t sent_ = 0;  // of those
  int64_t end_ = 0;
  int64_t consumed_ = 0;
  bool is_closed_ = false;
};

class Inbound {
 public:
  // Empty if nothing has come.
  [[nodiscard]] std::string_view front() const {
    return pieces_.empty() ? std::string_view() : pieces_.front();
  }
  void consume(size_t count);
  [[nodiscard]] bool is_at_end() const { return is_closed_ && pieces_.empty(); }

 private:
  friend class Peer;

  std::deque<std::string> pieces_;
  Ack ack_;
  bool is_closed_ = false;
};

class Peer {
 public:
  explicit Peer(std::string its_node) : node(std::move(its_node)) {}

  void send(const Control& message);
  // One that only a newer version knows is passed over.
  std::optional<Control> receive();
  [[nodiscard]] bool has_all_that_was_sent() const;

  // For the session. `packets_due` must be called again by `deadline`.
  void take(Packet packet, Instant now);
  std::vector<Packet> packets_due(Instant now);
  [[nodiscard]] Instant deadline() const { return std::min(next_beat_, retry_at_.value_or(Instant::max())); }
  // Whatever was on its way, in either direction, may have been lost.
  void start_over();

  std::string node;
  std::array<Outbound, kChannels> out;
  std::array<Inbound, kChannels> in;
  bool has_spoken = false;
  bool is_gone = false;
  // Counted in beats, so that the time for which this process was stopped is not held against the peer.
  Duration silence{};

 private:
  void rewind();
  void take_acks(const std::vector<Ack>& acks, Instant now);

  std::string control_;  // the part of a message that has come
  std::vector<Ack> acked_;
  bool asks_again_ = true;
  bool owes_packet_ = true;
  bool is_probing_ = false;  // it sends only one segment of each channel, until it hears
  Duration patience_{};
  std::optional<Instant> retry_at_;
  Instant next_beat_;
};

}  // namespace bridle::stream
