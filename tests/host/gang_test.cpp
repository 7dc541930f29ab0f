#include <fmt/format.h>

#include "tests/host/sharing_fixture.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::string gang_settings(std::string_view slice, std::string_view more = "") {
  return fmt::format("[node]\ncpus = 2\nmemory = \"1G\"\n[gang]\nslice = \"{}\"\n{}\n", slice, more);
}

std::string idle_gang(const Agent& agent, const std::string& slots, const Args& options = {}) {
  return idle_job(agent, join({"--gang", "--slots", slots}, options));
}

std::vector<int> parties_of(const Agent& agent, const std::string& id) { return agent.record(id)["parties"]; }

// Each appends its letter to one file as fast as it can, so the file is the order in which they ran.
TEST(Gangs, TakeTurnsAndNeverRunTogether) {
  Agent agent({.settings = gang_settings("50ms")});
  const auto writer = [&](char letter) {
    return agent.detach({"--gang", "--slots", "2", "--", "sh", "-c",
                         fmt::format("exec >>turns; until test -e enough; do printf {}; done", letter)});
  };
  const auto began = std::chrono::steady_clock::now();
  const Args ids{writer('a'), writer('b')};
  const auto switches = [&] {
    std::string turns = agent.read("turns");
    return std::distance(turns.begin(), std::unique(turns.begin(), turns.end()));
  };
  ASSERT_TRUE(eventually([&] { return agent.exists("turns") && switches() >= 12; }));
  agent.write("enough", "");
  for (const auto& id : ids) {
    const Json record = agent.await_end(id);
    EXPECT_EQ(record["exit_code"], 0);
    EXPECT_GT(record["suspended_seconds"], 0.1);
  }
  // Side by side on two cores, they would change places thousands of times a second.
  EXPECT_LE(switches(), Seconds(std::chrono::steady_clock::now() - began).count() / 0.05 + 3);
}

TEST(Gangs, ANewOneRunsNothingBeforeItsTurn) {
  Agent agent({.settings = gang_settings("1h")});
  const std::string first = idle_gang(agent, "2");
  const std::string detached = agent.detach({"--gang", "--", "payload", "mark", "detached"});
  Process foreground = agent.background({"bridle", "run", "--gang", "--", "payload", "mark", "foreground"});
  ASSERT_TRUE(eventually([&] { return agent.json({"ls"}).size() == 3; }));
  const std::string attached = agent.last_record()["id"];
  for (const auto& id : {detached, attached}) {
    ASSERT_TRUE(eventually([&] { return agent.record(id)["suspended_seconds"] > 0.2; }));
    EXPECT_THAT(suspend_reasons_of(agent, id), ElementsAre("gang"));
  }
  EXPECT_FALSE(agent.exists("detached"));
  EXPECT_FALSE(agent.exists("foreground"));

  must_do(agent, {"kill", first});
  EXPECT_EQ(agent.await_end(detached)["exit_code"], 0);
  const Outcome outcome = foreground.wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "") << "a gang's turns are not announced";
}

TEST(Gangs, ShareAPartyWhereTheyFitAndAreRepackedAsTheyEnd) {
  Agent agent({.settings = gang_settings("1h")});
  const std::string wide = idle_gang(agent, "2");
  const Args narrow{idle_gang(agent, "1"), idle_gang(agent, "1"), idle_gang(agent, "1")};
  ASSERT_TRUE(eventually([&] { return parties_of(agent, narrow[2]) == std::vector{3}; }));
  EXPECT_THAT(parties_of(agent, wide), ElementsAre(1));
  EXPECT_THAT(parties_of(agent, narrow[0]), ElementsAre(2, 3)) << "it also runs where there is room";
  EXPECT_THAT(parties_of(agent, narrow[1]), ElementsAre(2));
  EXPECT_THAT(agent.bridle({"ls"}).out, AllOf(HasSubstr("PARTY"), HasSubstr("2,3")));
  EXPECT_THAT(agent.bridle({"why", narrow[1]}).out,
              AllOf(HasSubstr("party 2 of 3"), HasSubstr("waiting for its party's turn")));

  must_do(agent, {"kill", wide, narrow[0]});
  for (const auto& id : {narrow[1], narrow[2]}) {
    EXPECT_TRUE(comes_to(agent, id, "running"));
    EXPECT_THAT(parties_of(agent, id), ElementsAre(1));
    EXPECT_FALSE(kernel_froze(agent, id));
  }
}

TEST(Gangs, PinnedToTheSameCoreTheyNeverShareAParty) {
  Agent agent({.settings = gang_settings("1h")});
  const Args ids{idle_gang(agent, "1", {"--cores", "0"}), idle_gang(agent, "1", {"--cores", "0"}),
                 idle_gang(agent, "1", {"--cores", "1"})};
  EXPECT_TRUE(eventually([&] { return parties_of(agent, ids[2]) == std::vector{1, 2}; }));
  EXPECT_THAT(parties_of(agent, ids[0]), ElementsAre(1));
  EXPECT_THAT(parties_of(agent, ids[1]), ElementsAre(2));
}

TEST(Gangs, TheSliceChangesWhileTheyRun) {
  Agent agent({.settings = gang_settings("1h")});
  idle_gang(agent, "2");
  const std::string second = agent.detach({"--gang", "--slots", "2", "--", "payload", "spin", "0.1"});
  EXPECT_THAT(agent.reload(gang_settings("49ms")), HasSubstr("50ms"));
  EXPECT_EQ(state_of(agent, second), "suspended");
  agent.reload(gang_settings("50ms"));
  EXPECT_EQ(agent.await_end(second)["exit_code"], 0);
}

TEST(Gangs, OneThatIsSuspendedGivesUpItsTurnAndComesBackToWaitForOne) {
  Agent agent({.settings = gang_settings("1h")});
  const std::string first = idle_gang(agent, "2");
  const std::string second = idle_gang(agent, "2");
  must_do(agent, {"suspend", first});
  EXPECT_TRUE(comes_to(agent, second, "running"));
  EXPECT_THAT(parties_of(agent, first), IsEmpty());
  must_do(agent, {"resume", first});
  EXPECT_THAT(suspend_reasons_of(agent, first), ElementsAre("gang"));
  EXPECT_TRUE(kernel_froze(agent, first));
  EXPECT_FALSE(kernel_froze(agent, second));
}

TEST(Gangs, OneThatCanNeverFitIsRefused) {
  Agent agent({.settings = gang_settings("1h")});
  const Outcome wide = agent.bridle({"run", "--gang", "--slots", "3", "--", "true"});
  EXPECT_EQ(wide.status, 125);
  EXPECT_THAT(wide.err, AllOf(HasSubstr("can never fit"), HasSubstr("3 slots"), HasSubstr("2 CPUs")));
  const Outcome large = agent.bridle({"run", "--gang", "--mem", "2G", "--", "true"});
  EXPECT_EQ(large.status, 125);
  EXPECT_THAT(large.err, AllOf(HasSubstr("can never fit"), HasSubstr("--mem")));
  EXPECT_THAT(agent.json({"ls", "--all"}), IsEmpty());
}

TEST(Gangs, WaitPastTheLimitsOnOversubscription) {
  Agent agent({.settings = gang_settings("1h", "cpu_oversubscription = 2\nmemory_oversubscription = 1.5")});
  const std::string first = idle_gang(agent, "2", {"--mem", "1G"});
  const std::string too_large = idle_gang(agent, "1", {"--mem", "600M"});
  EXPECT_EQ(state_of(agent, too_large), "queued");
  EXPECT_THAT(agent.bridle({"why", too_large}).out, HasSubstr("memory_oversubscription"));
  idle_gang(agent, "2", {"--mem", "400M"});
  const std::string too_many = idle_gang(agent, "1");
  EXPECT_EQ(state_of(agent, too_many), "queued");
  EXPECT_THAT(agent.bridle({"why", too_many}).out, HasSubstr("cpu_oversubscription"));

  must_do(agent, {"kill", first});
  for (const auto& id : {too_large, too_many}) {
    EXPECT_TRUE(eventually([&] { return state_of(agent, id) != "queued"; }));
  }
}

TEST(Gangs, AnAgentThatStopsLetsAllRunAndItsSuccessorPartsThemAgain) {
  Agent agent({.settings = gang_settings("1h")});
  const Args ids{idle_gang(agent, "2"), idle_gang(agent, "2")};
  const auto frozen = [&] { return int{kernel_froze(agent, ids[0])} + int{kernel_froze(agent, ids[1])}; };
  ASSERT_TRUE(eventually([&] { return frozen() == 1; }));
  EXPECT_EQ(agent.stop(), 0);
  EXPECT_EQ(frozen(), 0);
  agent.start();
  EXPECT_TRUE(eventually([&] { return frozen() == 1; }));

  agent.crash();
  agent.write(agent.config(), gang_settings("50ms"));
  agent.start();
  for (const auto& id : {ids[0], ids[1], ids[0]}) {
    EXPECT_TRUE(eventually([&] { return !kernel_froze(agent, id); }));
    EXPECT_TRUE(eventually([&] { return kernel_froze(agent, id); }));
  }
}

TEST(Gangs, AreChargedOnlyForTheirTurns) {
  Agent agent({.settings = gang_settings("50ms")});
  idle_gang(agent, "2");
  const Json record = agent.await_end(idle_gang(agent, "2", {"--wall-time", "500ms"}));
  EXPECT_EQ(record["reason"], "wall-time");
  EXPECT_GE(record["wall_seconds"], 0.5);
  EXPECT_GE(record["suspended_seconds"], 0.05);
}

}  // namespace
}  // namespace bridle::test
