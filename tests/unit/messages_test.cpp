#include "common/proto/messages.h"

#include <gmock/gmock.h>

#include "common/proto/codec.h"

namespace bridle {
namespace {

// Gives every field a value of its own, so that a round trip shows any that the schema lacks or mixes up.
template <typename T>
void fill(T& value, int& next) {
  ++next;
  if constexpr (codec::kIs<T, std::optional>) {
    fill(value.emplace(), next);
  } else if constexpr (codec::kIs<T, std::vector>) {
    value.resize(3);
    for (auto& item : value) {
      fill(item, next);
    }
  } else if constexpr (codec::kIs<T, std::variant>) {
    std::visit([&](auto& kind) { fill(kind, next); }, value);
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(1);
  } else if constexpr (codec::kIs<T, Open>) {
    value = T(fmt::format("word {}", next));
  } else if constexpr (std::is_arithmetic_v<T>) {
    value = static_cast<T>(next);
  } else if constexpr (std::is_same_v<T, std::string> || std::is_same_v<T, JobId>) {
    value = {fmt::format("text \xff {}", next)};
  } else if constexpr (codec::kIs<T, std::chrono::time_point>) {
    value = T(Duration(next));
  } else if constexpr (codec::Quantity<T>) {
    value = T{next};
  } else {
    T::fields(value, [&](const char* /*name*/, auto& member) { fill(member, next); });
  }
}

template <typename... Kinds>
void expect_round_trips(Result<std::variant<Kinds...>> (*decode)(std::string_view)) {
  for (std::variant<Kinds...> message : {std::variant<Kinds...>(Kinds{})...}) {
    int next = 0;
    std::visit([&](auto& kind) { fill(kind, next); }, message);
    const auto decoded = decode(encode(message));
    ASSERT_TRUE(decoded);
    EXPECT_EQ(decoded->index(), message.index());
    EXPECT_EQ(encode(*decoded), encode(message));
  }
}

TEST(Messages, EveryRequestSurvivesARoundTrip) { expect_round_trips(decode<Request>); }

TEST(Messages, EveryReplySurvivesARoundTrip) { expect_round_trips(decode<Reply>); }

TEST(Messages, AnEventOfANewerVersionKeepsItsWords) {
  const auto decoded =
      decode<Event>(encode(Event{.action = Open<EventKind>("teleport"), .rule = Rule::kGang}));
  ASSERT_TRUE(decoded);
  EXPECT_EQ(word_for(decoded->action), "teleport");
  EXPECT_EQ(decoded->rule, Rule::kGang);
}

TEST(Messages, UnknownStaysApartFromZero) {
  JobRecord record;
  record.usage.cpu = Duration(0);
  record.limits.memory = Bytes::max();
  const auto decoded = decode<JobRecord>(encode(record));
  ASSERT_TRUE(decoded);
  EXPECT_EQ(decoded->usage.cpu, Duration(0));
  EXPECT_EQ(decoded->usage.user, std::nullopt);
  EXPECT_EQ(decoded->limits, record.limits);
}

TEST(Messages, DamagedAndUnknownRequestsAreRefused) {
  EXPECT_FALSE(decode<Request>("\xff\xff\xff"));
  EXPECT_FALSE(decode<Request>(""));
  std::string bytes = encode(Request(WaitRequest{.seen = JobState::kQueued}));
  bytes.replace(bytes.find("queued"), 6, "future");
  EXPECT_THAT(decode<Request>(bytes).error().message, testing::HasSubstr("newer Bridle"));
}

}  // namespace
}  // namespace bridle
