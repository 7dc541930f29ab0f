#include <gmock/gmock.h>

#include "agent/state/phase.h"
#include "enforce/policy/outlook.h"
#include "enforce/policy/time_limits.h"

namespace bridle {
namespace {

using namespace std::chrono_literals;

constexpr Time kMidday{std::chrono::hours(12)};

TEST(TimeLimits, AreMetWhenReachedAndNotBefore) {
  const Limits limits{.cpu_time = 10s, .wall_time = 60s, .stop_at = kMidday};
  EXPECT_FALSE(judge_time({"1"}, limits, {.cpu = 10s - 1us, .wall = 60s - 1us, .now = kMidday - 1us}));
  EXPECT_EQ(judge_time({"1"}, limits, {.cpu = 10s}).value().reason, EndReason::kCpuTime);
  EXPECT_EQ(judge_time({"1"}, limits, {.wall = 60s}).value().rule, Rule::kWallTime);
  EXPECT_EQ(judge_time({"1"}, limits, {.now = kMidday}).value().rule, Rule::kStopAt);
}

TEST(TimeLimits, TheNextLookIsWhenAllUsableCpusCouldHaveUsedWhatIsLeft) {
  EXPECT_EQ(time_to_next_look({.cpu_time = 100s}, {.cpu = 20s, .usable_cpus = 8}), 10s);
  EXPECT_EQ(time_to_next_look({.cpu_time = 100s, .wall_time = 9s}, {.wall = 5s, .usable_cpus = 8}), 4s);
  EXPECT_FALSE(time_to_next_look({}, {}));
  EXPECT_FALSE(time_to_next_look({.cpu_time = 100s, .wall_time = 9s}, {.usable_cpus = 0}));
}

TEST(Outlook, TheNearestEndCounts) {
  Outlook outlook{
      .cpu_left = 90s, .wall_left = 50s, .stop = Stop{kMidday + 70s, StopCause::kDrain}, .now = kMidday};
  EXPECT_EQ(time_left(outlook), 50s);
  EXPECT_FALSE(threat_within(outlook, 49s));
  EXPECT_EQ(threat_within(outlook, 50s).value().rule, Rule::kWallTime);
  EXPECT_EQ(time_to_threat(outlook, 10s), 40s);

  outlook.usable_cpus = 0;
  EXPECT_EQ(time_to_threat(outlook, 10s), 60s) << "only the clock runs for a suspended job";
  outlook.now += 100s;
  EXPECT_EQ(time_left(outlook), 0s);
  EXPECT_EQ(threat_within(outlook, 0s).value().code, 'd');
  EXPECT_FALSE(time_left({}));
}

TEST(Phases, EachLeadsToTheEndAndNoneLeadsOutOfIt) {
  std::set<Phase> ending{Phase::kEnded};
  const int phases = std::ssize(words_of(Phase()));
  for (int round = 0; round < phases; ++round) {
    for (int phase = 0; phase < phases; ++phase) {
      for (int trigger = 0; trigger <= static_cast<int>(Trigger::kConcluded); ++trigger) {
        const auto next = next_phase(static_cast<Phase>(phase), static_cast<Trigger>(trigger));
        EXPECT_FALSE(next && static_cast<Phase>(phase) == Phase::kEnded);
        if (next && ending.contains(*next)) {
          ending.insert(static_cast<Phase>(phase));
        }
      }
    }
  }
  EXPECT_EQ(ending.size(), phases);
}

}  // namespace
}  // namespace bridle
