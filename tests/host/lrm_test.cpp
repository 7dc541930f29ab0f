#include <gmock/gmock.h>

#include <csignal>

#include "tests/host/library_fixture.h"

namespace bridle::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

TEST(Lrm, TheLastCallerOfAJobWinsAndItsRegistrationFiresOnce) {
  Agent agent;
  Caller first(agent, in_job({"--wall-time", "1h"}));
  Caller second(agent);
  const std::string id = first.job();
  must_do(agent, {"adopt", std::to_string(second.pid()), "--into", id});
  first.ask("count", SIGUSR1);
  second.ask("count", SIGUSR1);
  ASSERT_EQ(first.ask("lrmsig_register", SIGUSR1, 1800), success());
  ASSERT_EQ(second.ask("pcssig_register", SIGUSR1, 1800), success());
  must_do(agent, {"set", id, "--wall-time", "30m"});
  EXPECT_TRUE(second.catches(SIGUSR1));
  must_do(agent, {"set", id, "--wall-time", "1h"});
  must_do(agent, {"set", id, "--wall-time", "30m"});

  // One that is due already fires at once.
  EXPECT_EQ(first.caught(SIGUSR1), 0);
  ASSERT_EQ(first.ask("lrmsig_register", SIGUSR1, 1800), success());
  EXPECT_TRUE(first.catches(SIGUSR1));
  EXPECT_THAT(warned(agent, id, 2), ElementsAre(second.pid(), first.pid()));

  // When the last caller has ended, nobody gets the signal.
  ASSERT_EQ(first.ask("lrmsig_register", SIGUSR1, 600), success());
  ASSERT_EQ(second.ask("lrmsig_register", SIGUSR1, 600), success());
  second.process().close_input();
  second.process().wait();
  must_do(agent, {"set", id, "--wall-time", "10m"});
  EXPECT_THAT(warned(agent, id, 3), ElementsAre(second.pid(), first.pid(), second.pid()));
  EXPECT_EQ(first.caught(SIGUSR1), 1);
}

TEST(Lrm, WarnIsSetOnlyWhenTimeIsShortOrCannotBeLearned) {
  FakeAgent agent;
  Caller caller(agent);
  const auto after_signal = [&](const Reply& reply) {
    caller.begin("lrmwarn", SIGUSR1, 60);
    agent.answer(Done{});
    EXPECT_EQ(caller.finish(), success());
    EXPECT_EQ(caller.ask("look")["warn"], 0);
    EXPECT_EQ(caller.ask("look")["stoptime"], 0);
    caller.process().signal(SIGUSR1);
    agent.answer(reply);
    const Json seen = caller.ask("look");
    return std::vector<int>{seen["warn"], seen["stoptime"]};
  };
  EXPECT_THAT(after_signal(StatusReply{.id = {"1"}, .cpu_left = 60s}), ElementsAre(1, 0));
  EXPECT_THAT(after_signal(StatusReply{.id = {"1"}, .cpu_left = 61s, .stop_at = Time(5s)}),
              ElementsAre(0, 5));
  EXPECT_THAT(after_signal(StatusReply{.id = {"1"}}), ElementsAre(0, 0));
  EXPECT_THAT(after_signal(Refusal{.message = "no"}), ElementsAre(1, 0));
}

TEST(Lrm, EachCallHasItsDocumentedUnits) {
  FakeAgent agent;
  Caller caller(agent);
  StatusReply job{
      .id = {"9"}, .cpu_left = 87500ms, .wall_left = 200s, .stop_at = Time(1000s), .time_left = 40s};
  job.limits.cpu_time = 100s;
  job.usage.cpu = 12500ms;
  job.usage.sampled.memory_byte_seconds = 3.0 * kMiB * 3600;
  const auto ask = [&](std::string_view verb) {
    caller.begin(verb);
    agent.answer(job);
    return caller.finish();
  };
  Json expected = Json::parse(R"({"result": 0, "status": 0, "total": 12, "used": 12, "maxtime": 100,
      "avail": 87, "stoptime": 1000, "arus": 0, "maxarus": -1, "memint": 3, "maxmemint": -1})");
  EXPECT_EQ(ask("lrmgetresource"), expected);
  expected["memint"] = 3 * 1024 * 3600;
  EXPECT_EQ(ask("pcsgetresource"), expected);
  expected =
      Json::parse(R"({"result": 1, "status": 0, "total": 12, "used": 12, "maxtime": 100, "avail": 40})");
  EXPECT_EQ(ask("lrmgettime"), expected);
  EXPECT_EQ(ask("pcsgettime"), expected);

  job = {.id = {"9"}};
  const Json unlimited = ask("lrmgetresource");
  for (const char* figure : {"maxtime", "avail", "memint"}) {
    EXPECT_EQ(unlimited[figure], -1) << figure;
  }
  EXPECT_EQ(ask("lrmgettime")["avail"], -1);
  EXPECT_EQ(ask("status")["cpu_seconds"], nullptr);
  EXPECT_EQ(ask("status")["memory_bytes"], -1);
}

TEST(Lrm, EveryJobHasTheEnvironmentThatLibyogrtLooksFor) {
  const Agent agent;
  EXPECT_EQ(agent.run(join(in_job({}), {"printenv", "LRM_ENVIRONMENT"})).out, "BATCH\n");
}

}  // namespace
}  // namespace bridle::test
