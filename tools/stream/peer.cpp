#include "tools/stream/peer.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/proto/framing.h"
#include "common/proto/wire.h"

namespace bridle::stream {
namespace {

constexpr Duration kFirstPatience = std::chrono::milliseconds(200);
// Each segment takes this much of the offsets beside its data. So an end has an offset of its own, and a
// window holds only so many keystrokes.
constexpr int64_t kSegmentCost = 64;
constexpr int64_t kBundle = 32 << 10;

int64_t end_of(const Segment& segment) { return segment.offset + std::ssize(segment.data) + kSegmentCost; }

}  // namespace

void Outbound::write(std::string_view data) {
  for (size_t at = 0; at < data.size() && !is_closed_; at += kLargestSegment) {
    end_ = end_of(unacked_.emplace_back(
        Segment{.offset = end_, .data = std::string(data.substr(at, kLargestSegment))}));
  }
}

void Outbound::close() {
  if (!std::exchange(is_closed_, true)) {
    end_ = end_of(unacked_.emplace_back(Segment{.offset = end_}));
  }
}

void Inbound::consume(size_t count) {
  ack_.consumed += static_cast<int64_t>(count);
  if (pieces_.front().erase(0, count).empty()) {
    pieces_.pop_front();
    ack_.consumed += kSegmentCost;
  }
}

void Peer::send(const Control& message) { out[kControl].write(framed(encode(message))); }

std::optional<Control> Peer::receive() {
  for (Inbound& channel = in[kControl]; !channel.front().empty(); channel.consume(channel.front().size())) {
    control_ += channel.front();
  }
  for (uint32_t length = 0; control_.size() >= sizeof(length);) {
    std::memcpy(&length, control_.data(), sizeof(length));
    length = ntohl(length);
    if (control_.size() < sizeof(length) + length) {
      break;
    }
    auto message = decode<Control>(std::string_view(control_).substr(sizeof(length), length));
    control_.erase(0, sizeof(length) + length);
    if (message) {
      return *std::move(message);
    }
  }
  return std::nullopt;
}

bool Peer::has_all_that_was_sent() const {
  return std::ranges::all_of(out, [](const Outbound& channel) { return channel.unacked_.empty(); });
}

void Peer::rewind() {
  for (Outbound& channel : out) {
    channel.sent_ = 0;
  }
  retry_at_.reset();
  owes_packet_ = true;
}

void Peer::start_over() {
  rewind();
  asks_again_ = true;
  is_probing_ = false;
}

void Peer::take_acks(const std::vector<Ack>& acks, Instant now) {
  bool has_progress = false;
  for (size_t index = 0; index < std::min(acks.size(), out.size()); ++index) {
    Outbound& channel = out.at(index);
    channel.consumed_ = std::max(channel.consumed_, acks[index].consumed);
    for (; !channel.unacked_.empty() && end_of(channel.unacked_.front()) <= acks[index].received;
         channel.unacked_.pop_front()) {
      channel.sent_ -= std::min<size_t>(channel.sent_, 1);
      has_progress = true;
    }
  }
  if (has_progress) {
    patience_ = kFirstPatience;
    retry_at_ = std::ranges::any_of(out, &Outbound::sent_) ? std::optional(now + patience_) : std::nullopt;
  }
}

void Peer::take(Packet packet, Instant now) {
  has_spoken = true;
  silence = {};
  is_probing_ = false;
  take_acks(packet.acks, now);
  if (packet.asks_again) {
    rewind();
  }
  for (Segment& segment : packet.segments) {
    // Even a repeat, since it shows that an acknowledgement was lost.
    owes_packet_ = true;
    if (static_cast<size_t>(segment.channel) >= in.size() ||
        segment.offset != in.at(segment.channel).ack_.received) {
      continue;
    }
    Inbound& channel = in.at(segment.channel);
    channel.ack_.received = end_of(segment);
    channel.is_closed_ |= segment.data.empty();
    if (!segment.data.empty()) {
      channel.pieces_.push_back(std::move(segment.data));
    }
  }
}

std::vector<Packet> Peer::packets_due(Instant now) {
  if (now >= retry_at_.value_or(Instant::max())) {
    rewind();
    is_probing_ = true;
    patience_ = std::min(2 * patience_, kBeat);
  }
  if (now >= next_beat_) {
    silence += next_beat_ == Instant() ? Duration() : kBeat;
    next_beat_ = now + kBeat;
    owes_packet_ = true;
  }
  std::vector<Ack> acks(in.size());
  std::ranges::transform(in, acks.begin(), &Inbound::ack_);
  owes_packet_ |= std::exchange(acked_, acks) != acks;
  std::vector<Packet> packets(std::exchange(owes_packet_, false) ? 1 : 0,
                              {.acks = acks, .asks_again = std::exchange(asks_again_, false)});
  int64_t bundled = 0;
  for (size_t index = 0; index < out.size(); ++index) {
    for (Outbound& channel = out.at(index);
         channel.sent_ < std::min(channel.unacked_.size(), is_probing_ ? 1 : SIZE_MAX) &&
         channel.unacked_[channel.sent_].offset < channel.consumed_ + kWindow;
         ++channel.sent_) {
      if (packets.empty() || bundled >= kBundle) {
        packets.push_back({.acks = acks});
        bundled = 0;
      }
      Segment& segment = packets.back().segments.emplace_back(channel.unacked_[channel.sent_]);
      segment.channel = static_cast<int64_t>(index);
      bundled += end_of(segment) - segment.offset;
      patience_ = std::max(patience_, kFirstPatience);
      retry_at_ = retry_at_.value_or(now + patience_);
    }
  }
  return packets;
}

}  // namespace bridle::stream
