// A shutdown and a power cut as the agent sees them. tests/vm has the real ones.
#include <csignal>

#include "tests/host/checkpoint_fixture.h"
#include "tests/host/troubles.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;

void shut_down_and_boot(Agent& agent) {
  const pid_t pid = agent.pid();
  checked(kill(pid, SIGPWR), "kill");
  ASSERT_TRUE(eventually([&] { return !is_alive(pid); }));
  ASSERT_EQ(agent.stop(), 0);
  agent.options().wrapper = as_after_reboot(agent, agent.state());
  agent.start();
}

TEST(Shutdown, SavesWhatCanBeSavedAndKeepsTheQueue) {
  Agent agent({.settings = "[node]\ncpus = 4\nwhen_full = \"wait\"\n"});
  const std::string by_criu = counting_job(agent);
  const std::string by_itself = agent.detach({"--checkpoint", "signal", "sh", "-c", R"(
    test $BRIDLE_RESTARTS = 0 || exec cat saved
    trap 'echo 42 >saved; exit 159' TSTP; echo $$ >pid; while :; do sleep 0.05; done)"});
  const std::string plain = idle_job(agent);
  const std::string repeated = agent.detach({"--on-node-failure", "requeue", "sh", "-c",
                                             "test $BRIDLE_RESTARTS = 1 || exec payload mark first hold"});
  const std::string queued = agent.detach({"payload", "mark", "ran"}, by_user(kOwner));
  agent.await_pid("pid");
  agent.await_pid("first");

  shut_down_and_boot(agent);
  for (const std::string& id : {by_itself, repeated, queued}) {
    EXPECT_EQ(agent.await_end(id)["exit_code"], 0) << id;
  }
  EXPECT_EQ(agent.read(fmt::format("bridle-{}.out", by_itself)), "42\n");
  EXPECT_EQ(std::ranges::count(agent.read("ran"), '\n'), 1);
  EXPECT_EQ(agent.record(plain)["reason"], "node-failure");
  EXPECT_THAT(agent.bridle({"why", plain}).out, HasSubstr("the host was shut down"));
  await_growth(agent, "out");
  must_do(agent, {"suspend", by_criu});
  EXPECT_TRUE(is_unbroken_count(agent, agent.read("out")));
}

TEST(Shutdown, OnAFullDiskForgetsNoCancellation) {
  Agent agent({.settings = "[node]\ncpus = 1\nwhen_full = \"wait\"\n", .start = false});
  mount_small_disk(agent.state(), 6);
  agent.start();
  const std::string running = idle_job(agent);
  const std::string queued = agent.detach({"touch", "ran"});
  const std::string filler = fill_disk(agent, agent.state());
  for (int count = 0; agent.log().find("is full") == std::string::npos; ++count) {
    ASSERT_LT(count, 500);
    agent.bridle({"signal", "CONT", running});
  }
  must_do(agent, {"kill", queued});
  const pid_t pid = agent.pid();
  checked(kill(pid, SIGPWR), "kill");
  ASSERT_TRUE(eventually([&] { return !is_alive(pid); }));
  ASSERT_EQ(agent.stop(), 0);
  std::filesystem::remove(filler);
  agent.start();
  EXPECT_EQ(agent.await_end(queued)["reason"], "cancelled");
  EXPECT_EQ(agent.await_end(running)["reason"], "node-failure");
  EXPECT_FALSE(agent.exists("ran"));
}

TEST(Shutdown, APowerCutContinuesAJobFromItsImageUnlessItAskedToEnd) {
  Agent agent;
  const std::string saved = counting_job(agent);
  const std::string to_end = idle_job(agent, {"--checkpoint", "criu", "--on-node-failure", "end"}, saver());
  for (const std::string& id : {saved, to_end}) {
    must_do(agent, {"checkpoint", id});
  }
  await_growth(agent, "out");

  cut_power(agent);
  ASSERT_TRUE(comes_to(agent, saved, "running"));
  await_growth(agent, "out");
  must_do(agent, {"suspend", saved});
  EXPECT_TRUE(is_unbroken_count(agent, agent.read("out")));
  EXPECT_TRUE(agent.record(saved)["cpu_seconds"].is_number());
  EXPECT_EQ(agent.await_end(to_end)["reason"], "node-failure");
  restore(agent, to_end);
}

TEST(Shutdown, APowerCutDoesNotBringBackAJobThatWasBeingKilled) {
  Agent agent;
  const std::string id = agent.detach(
      {"--on-node-failure", "requeue", "--grace", "10m", "payload", "ignore", "TERM", "mark", "pid", "hold"});
  agent.await_pid("pid");
  {
    const Process kill = agent.background({"bridle", "kill", id});
    ASSERT_TRUE(eventually([&] { return !events_with_action(agent.record(id), "end").empty(); }));
  }
  cut_power(agent);
  EXPECT_EQ(agent.await_end(id)["reason"], "cancelled");
}

}  // namespace
}  // namespace bridle::test
