#include <fmt/format.h>

#include "tests/host/sharing_fixture.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::Ge;
using testing::HasSubstr;
using testing::Lt;

// The child would die of the signal, and the script with it.
constexpr const char* kCountsWarnings =
    "trap 'echo $$ >>warned' USR1; payload mark child hold & echo $$ >ready; "
    "while kill -0 $!; do sleep 0.02; done";

bool is_warned(const Agent& agent, ptrdiff_t times) {
  return eventually(
      [&] { return agent.exists("warned") && std::ranges::count(agent.read("warned"), '\n') == times; });
}

TEST(Warn, SignalsOnlyTheFirstProcessAndAgainAfterAnExtension) {
  Agent agent;
  const std::string id =
      agent.detach({"--wall-time", "3h", "--warn", "USR1@1h", "--", "sh", "-c", kCountsWarnings});
  agent.await_pid("ready");
  const pid_t child = agent.await_pid("child");
  const double limit = agent.record(id)["wall_seconds"].get<double>() + 0.3 * slowness();
  must_do(agent, {"set", id, "--wall-time", fmt::format("{:.3f}s", 3600 + limit)});
  ASSERT_TRUE(is_warned(agent, 1));
  EXPECT_GE(agent.record(id)["wall_seconds"], limit - 0.001);

  agent.restart();
  must_do(agent, {"set", id, "--wall-time", "3h"});
  EXPECT_TRUE(is_warned(agent, 1)) << "a restart repeats no warning";
  must_do(agent, {"set", id, "--wall-time", "1h"});
  EXPECT_TRUE(is_warned(agent, 2));
  EXPECT_TRUE(is_alive(child));
  EXPECT_TRUE(eventually([&] { return events_with_action(agent.record(id), "warn").size() == 2; }));
}

TEST(Warn, ComesAheadOfACpuTimeLimit) {
  Agent agent;
  const double used = 0.3 * slowness();
  const Outcome outcome = agent.bridle({"run", "--cpu-time", fmt::format("{}s", 3600 + used), "--warn",
                                        "usr2@1h", "--", "payload", "trap", "USR2", "spin", "300"});
  EXPECT_EQ(outcome.out, "trapped\n");
  EXPECT_EQ(outcome.status, 0);
  const Json record = agent.last_record();
  EXPECT_GE(record["cpu_seconds"], used);
  EXPECT_EQ(record["warnings"], Json::parse(R"([{"signal": 12, "lead_seconds": 3600}])"));
}

TEST(Warn, ComesAheadOfAStopTime) {
  Agent agent;
  const std::string id = agent.detach({"--warn", "USR1@1h", "--", "sh", "-c", kCountsWarnings});
  agent.await_pid("ready");
  must_do(agent, {"set", id, "--stop-at", "+1h0.2s"});
  EXPECT_TRUE(is_warned(agent, 1));
  EXPECT_TRUE(eventually([&] { return events_with_rule(agent.record(id), "stop-at").size() == 1; }));
}

TEST(Warn, WhatCannotWarnIsRefused) {
  Agent agent;
  for (const auto& [value, cause] :
       {std::pair("USR1", "@"), std::pair("NOPE@1m", "NOPE"), std::pair("USR1@60", "60s"),
        std::pair("KILL@1m", "KILL"), std::pair("STOP@1m", "STOP"),
        std::pair("USR1@2h", "as the job starts")}) {
    const Outcome outcome = agent.bridle({"run", "--wall-time", "1h", "--warn", value, "--", "true"});
    EXPECT_EQ(outcome.status, 125) << value;
    EXPECT_THAT(outcome.err, HasSubstr(cause)) << value;
  }
}

TEST(Left, PrintsANumberThatAScriptCanCompare) {
  Agent agent;
  const auto left_under = [&](const Args& options) {
    return std::stoll(output_of(agent.bridle(join(join({"run"}, options), {"--", "bridle", "left"}))));
  };
  EXPECT_THAT(left_under({"--wall-time", "1h"}), AllOf(Ge(3500), Lt(3600)));
  EXPECT_THAT(left_under({"--wall-time", "1h", "--cpu-time", "10m"}), AllOf(Ge(550), Lt(600)));
  EXPECT_THAT(left_under({"--stop-at", "+30m"}), AllOf(Ge(1700), Lt(1800)));
  EXPECT_EQ(left_under({}), 2147483647);

  const Outcome outside = agent.bridle({"left"});
  EXPECT_EQ(outside.status, 1);
  EXPECT_EQ(outside.out, "");
  EXPECT_THAT(outside.err, HasSubstr("inside a job"));
}

}  // namespace
}  // namespace bridle::test
