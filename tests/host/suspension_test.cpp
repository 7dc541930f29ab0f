#include <csignal>

#include "tests/host/sharing_fixture.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(Suspension, HasTakenEffectOnEveryProcessWhenItReturns) {
  Agent agent;
  const std::string id =
      agent.detach({"--", "sh", "-c", "payload daemon mark far spin 300; payload fork 2 spin 300"});
  agent.await_pid("far");
  must_do(agent, {"suspend", id});
  EXPECT_TRUE(kernel_froze(agent, id));
  const Json before = agent.record(id);
  EXPECT_EQ(before["state"], "suspended");
  EXPECT_THAT(agent.bridle({"ls"}).out, HasSubstr("suspended"));
  EXPECT_THAT(agent.bridle({"why", id}).out,
              AllOf(HasSubstr("root suspended it"), HasSubstr("bridle resume")));

  const double paused = before["suspended_seconds"];
  ASSERT_TRUE(eventually([&] { return agent.record(id)["suspended_seconds"] > paused + 0.2; }));
  const Json after = agent.record(id);
  EXPECT_EQ(after["cpu_seconds"], before["cpu_seconds"]);
  EXPECT_EQ(after["wall_seconds"], before["wall_seconds"]);

  must_do(agent, {"resume", id});
  EXPECT_FALSE(kernel_froze(agent, id));
  EXPECT_TRUE(eventually([&] { return agent.record(id)["cpu_seconds"] > after["cpu_seconds"]; }));
}

TEST(Suspension, EachReasonIsLiftedByItself) {
  Agent agent;
  const RunOptions owner{.user = User{kOwner}};
  const std::string id = idle_job(agent, {}, owner);
  must_do(agent, {"suspend", id}, owner);
  must_do(agent, {"suspend", id}, owner);
  must_do(agent, {"suspend", id});
  EXPECT_THAT(suspend_reasons_of(agent, id), ElementsAre("owner", "operator"));
  EXPECT_EQ(events_with_action(agent.record(id), "suspend").size(), 2);

  const Outcome refused = agent.bridle({"resume", id}, owner);
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("only an operator may resume it"));
  EXPECT_THAT(suspend_reasons_of(agent, id), ElementsAre("operator"));
  EXPECT_TRUE(kernel_froze(agent, id));

  must_do(agent, {"resume", id});
  EXPECT_THAT(suspend_reasons_of(agent, id), IsEmpty());
  EXPECT_FALSE(kernel_froze(agent, id));
}

TEST(Suspension, OutlastsACrashAndIsNotChargedMeanwhile) {
  Agent agent;
  const std::string id = idle_job(agent, {"--wall-time", "1h"});
  must_do(agent, {"suspend", id});
  const Json before = agent.record(id);
  agent.crash();
  agent.start();
  agent.restart();
  const Json after = agent.record(id);
  EXPECT_TRUE(kernel_froze(agent, id));
  EXPECT_EQ(after["suspended_by"], before["suspended_by"]);
  EXPECT_EQ(after["wall_seconds"], before["wall_seconds"]);
  EXPECT_GT(after["suspended_seconds"], before["suspended_seconds"]);
  must_do(agent, {"resume", id});
  EXPECT_FALSE(kernel_froze(agent, id));
}

TEST(Suspension, ANestedJobStopsWithItsParentAndKeepsItsOwnHold) {
  Agent agent;
  const std::string outer = agent.detach({"--", "bridle", "run", "--", "payload", "mark", "inner", "hold"});
  const std::string inner = job_that_marked(agent, "inner");
  must_do(agent, {"suspend", outer});
  EXPECT_THAT(suspend_reasons_of(agent, inner), ElementsAre("parent"));
  EXPECT_TRUE(kernel_froze(agent, inner));
  EXPECT_THAT(agent.bridle({"resume", inner}).err, HasSubstr("the job that it runs inside is suspended"));

  must_do(agent, {"suspend", inner});
  must_do(agent, {"resume", outer});
  EXPECT_THAT(suspend_reasons_of(agent, inner), ElementsAre("owner"));
  EXPECT_TRUE(kernel_froze(agent, inner));
  EXPECT_FALSE(kernel_froze(agent, outer));
}

TEST(Suspension, CancellingAFrozenJobEndsThoseNestedInItAndLetsThemCleanUp) {
  Agent agent;
  agent.write("middle", "bridle run -- payload trap TERM mark deepest hold >deepest.out\n");
  const std::string outer = agent.detach({"--grace", "5m", "--", "bridle", "run", "--grace", "5m", "--", "sh",
                                          "-c", "echo $$ >second; trap : TERM; sh middle & wait; wait"});
  const std::string second = job_that_marked(agent, "second");
  const std::string deepest = job_that_marked(agent, "deepest");
  must_do(agent, {"suspend", deepest, outer});
  must_do(agent, {"kill", outer});
  for (const auto& id : {outer, second, deepest}) {
    const Json record = agent.record(id);
    EXPECT_EQ(record["reason"], "cancelled") << id;
    EXPECT_THAT(record["suspended_by"], IsEmpty());
    EXPECT_GT(record["suspended_seconds"], 0);
  }
  EXPECT_EQ(agent.read("deepest.out"), "trapped\n");
}

TEST(Suspension, AStopTimeStillEndsTheJob) {
  Agent agent;
  const std::string id = idle_job(agent);
  must_do(agent, {"suspend", id});
  must_do(agent, {"set", id, "--stop-at", fmt::format("+{}ms", 300 * slowness())});
  const Json record = agent.await_end(id);
  EXPECT_EQ(record["reason"], "wall-time");
  EXPECT_EQ(record["signal"], SIGTERM);
}

TEST(Suspension, AJobThatIsKilledWhileFrozenGetsItsRecord) {
  Agent agent;
  const std::string id = idle_job(agent);
  must_do(agent, {"suspend", id});
  must_do(agent, {"signal", "KILL", id});
  EXPECT_EQ(agent.await_end(id)["signal"], SIGKILL);
  const Outcome late = agent.bridle({"suspend", id});
  EXPECT_EQ(late.status, 1);
  EXPECT_THAT(late.err, HasSubstr("ended"));
}

TEST(Suspension, TheForegroundCommandAnnouncesItAndCtrlCCancels) {
  Agent agent;
  Process command =
      agent.background({"bridle", "run", "--", "payload", "ignore", "INT", "mark", "job", "hold"},
                       {.keep_input_open = true, .terminal = true});
  const std::string id = job_that_marked(agent, "job");
  must_do(agent, {"suspend", id});
  command.await_output("is suspended");
  must_do(agent, {"resume", id});
  command.await_output("has resumed");

  const size_t seen = command.out().size();
  must_do(agent, {"suspend", id});
  ASSERT_TRUE(eventually([&] { return command.out().find("is suspended", seen) != std::string::npos; }));
  command.send("\x03");
  const Outcome outcome = command.wait();
  EXPECT_EQ(outcome.status, 143) << outcome;
  EXPECT_EQ(agent.record(id)["reason"], "cancelled");
}

TEST(Suspension, ReclaimFreesTheCacheAndSaysWhatStays) {
  Agent agent;
  const std::string id = agent.detach({"--mem", "400M", "--", "payload", "write", "data", "32", "read",
                                       "data", "touch", "32", "mark", "full", "hold"});
  agent.await_pid("full");
  const Outcome outcome = agent.bridle({"suspend", "--reclaim", "--json", id});
  ASSERT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("freed"), HasSubstr("only page cache can be freed")));
  const Json answer = Json::parse(outcome.out).at(0);
  EXPECT_GE(answer["freed_bytes"], 30 << 20);
  EXPECT_GE(answer["resident_bytes"], 30 << 20);
  const Json record = agent.record(id);
  EXPECT_LT(record["cache_bytes"], 4 << 20);
  EXPECT_EQ(events_with_action(record, "reclaim").at(0)["evidence"]["freed_bytes"], answer["freed_bytes"]);
}

TEST(Suspension, ReclaimPushesTheHeapToSwap) {
  Agent agent;
  if (agent.shell("test $(wc -l </proc/swaps) -gt 1").status != 0) {
    GTEST_SKIP() << "this host has no swap";
  }
  const std::string id = agent.detach({"--", "payload", "touch", "64", "mark", "full", "await", "go"});
  agent.await_pid("full");
  EXPECT_GE(agent.json({"suspend", "--reclaim", id}).at(0)["freed_bytes"], 48 << 20);
  EXPECT_GE(agent.record(id)["swap_bytes"], 48 << 20);
  must_do(agent, {"resume", id});
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(id)["exit_code"], 0);
}

}  // namespace
}  // namespace bridle::test
