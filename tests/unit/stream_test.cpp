#include <gmock/gmock.h>

#include <csignal>

#include "tests/unit/properties.h"
#include "tools/stream/echo_filter.h"
#include "tools/stream/peer.h"

namespace bridle::stream {
namespace {

void exchange(Peer& from, Peer& to, Instant now, int64_t percent_lost) {
  for (const Packet& packet : from.packets_due(now)) {
    for (int64_t copies = pick(1, 100) <= percent_lost ? 0 : pick(1, 2); copies > 0; --copies) {
      to.take(packet, now);
    }
  }
}

TEST(Streams, DeliverEveryByteInOrderWhateverIsLostOrRepeated) {
  expect_always(
      [] {
        Peer sender("a");
        Peer receiver("b");
        std::string sent;
        std::string received;
        const int64_t percent_lost = pick(0, 60);
        for (int64_t pieces = pick(0, 20); pieces > 0; --pieces) {
          const std::string piece(pick(1, 100'000), static_cast<char>('a' + pieces));
          sender.out[kData].write(piece);
          sent += piece;
        }
        sender.out[kData].close();
        Instant now{kBeat};
        for (int turn = 0; !receiver.in[kData].is_at_end() || !sender.has_all_that_was_sent();
             ++turn, now += kBeat / 10) {
          RC_ASSERT(turn < 100'000);
          exchange(sender, receiver, now, percent_lost);
          if (const std::string_view some = receiver.in[kData].front().substr(0, pick(0, 90'000));
              !some.empty()) {
            received += some;
            receiver.in[kData].consume(some.size());
          }
          exchange(receiver, sender, now, percent_lost);
        }
        RC_ASSERT(received == sent);
      },
      50);
}

TEST(Streams, StopAtTheirWindowAndStillPassSignals) {
  Peer sender("a");
  Peer receiver("b");
  int64_t written = 0;
  const auto pass = [](Peer& from, Peer& to) {
    for (const Packet& packet : from.packets_due(Instant(kBeat))) {
      to.take(packet, Instant(kBeat));
    }
  };
  for (; sender.out[kData].has_room() && written < 100 * kWindow; written += 4096) {
    sender.out[kData].write(std::string(4096, 'x'));
    pass(sender, receiver);
    pass(receiver, sender);
  }
  EXPECT_LE(written, kWindow);
  sender.send(SendSignal{2});
  pass(sender, receiver);
  EXPECT_EQ(std::get<SendSignal>(receiver.receive().value_or(Joined{})).signal, 2);
}

TEST(Echoes, AreDroppedWhetherTheyComeFirstOrLast) {
  const Instant now = instant_now();
  EchoFilter filter;
  filter.note_direct(SIGTERM, now);
  filter.note_passed_on(SIGTERM, now);
  filter.note_passed_on(SIGUSR1, now);
  EXPECT_EQ(filter.take_due(now), std::nullopt);
  filter.note_direct(SIGUSR1, now);
  EXPECT_EQ(filter.deadline(), Instant::max());
}

TEST(Echoes, ThatMatchNothingAreSignalsOfTheirOwn) {
  const Instant now = instant_now();
  EchoFilter filter;
  filter.note_direct(SIGUSR1, now - std::chrono::hours(1));
  filter.note_passed_on(SIGUSR1, now);
  filter.note_direct(SIGTERM, now);
  filter.note_passed_on(SIGTERM, now);
  filter.note_passed_on(SIGTERM, now);
  const Instant due = filter.deadline();
  EXPECT_EQ(filter.take_due(due), SIGUSR1);
  EXPECT_EQ(filter.take_due(due), SIGTERM);
  EXPECT_EQ(filter.take_due(due), std::nullopt);
}

}  // namespace
}  // namespace bridle::stream
