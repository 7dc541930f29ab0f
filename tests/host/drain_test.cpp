#include <fmt/format.h>

#include "tests/host/sharing_fixture.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

TEST(Drain, WithNoTimeOnlyStopsNewStartsEvenAcrossARestart) {
  Agent agent;
  const std::string running = agent.detach({"--", "sh", "-c", "payload await go; bridle run true"});
  must_do(agent, {"drain"});
  agent.restart();
  const Outcome refused = agent.bridle({"run", "true"});
  EXPECT_EQ(refused.status, 125);
  EXPECT_THAT(refused.err, AllOf(HasSubstr("drained by root"), HasSubstr("undrain")));
  agent.write("go", "");
  EXPECT_EQ(agent.await_end(running)["exit_code"], 0) << "a running job may still start nested ones";
  must_do(agent, {"undrain"});
  EXPECT_EQ(agent.bridle({"run", "true"}).status, 0);
}

TEST(Drain, NewJobsWaitForItsEndOnANodeThatQueues) {
  Agent agent({.settings = "[node]\nwhen_full = \"wait\"\n"});
  must_do(agent, {"drain"});
  const std::string id = agent.detach({"--", "true"});
  EXPECT_THAT(agent.bridle({"why", id}).out, HasSubstr("being drained"));
  must_do(agent, {"undrain"});
  EXPECT_EQ(agent.await_end(id)["exit_code"], 0);
}

TEST(Drain, IsAnnouncedOnlyToTheJobsThatItWillAffect) {
  Agent agent;
  const std::string brief = idle_job(agent, {"--wall-time", "10m"});
  Process command =
      agent.background({"bridle", "run", "--warn", "USR1@2h", "--", "sh", "-c",
                        "trap 'echo warned' USR1; echo $$ >ready; while :; do sleep 0.05; done"});
  const std::string affected = job_that_marked(agent, "ready");
  const Json listed = agent.json({"drain", "--in", "1h"});
  ASSERT_EQ(listed.size(), 1);
  EXPECT_EQ(listed[0]["id"], affected);
  EXPECT_EQ(listed[0]["announced_stop"]["cause"], "drain");
  EXPECT_TRUE(agent.record(brief)["announced_stop"].is_null());
  command.await_output("warned");
  command.await_output("drain");
  EXPECT_THAT(std::stoi(agent.bridle({"left", affected}).out), AllOf(testing::Gt(3400), testing::Lt(3600)));

  must_do(agent, {"set", brief, "--wall-time", "3h"});
  EXPECT_EQ(agent.record(brief)["announced_stop"]["cause"], "drain");
  must_do(agent, {"undrain"});
  command.await_output("no longer concerns it");
  EXPECT_TRUE(agent.record(affected)["announced_stop"].is_null());
  must_do(agent, {"kill", affected});
}

TEST(Drain, EachJobMeetsItsOwnFateWhenTheTimeComes) {
  Agent agent({.settings = "[node]\ncpus = 8\n"});
  const std::string ended = idle_job(agent, {"--output", "ended.out"});
  const std::string suspended = idle_job(agent, {"--on-preempt", "suspend"});
  const std::string requeued = idle_job(agent, {"--on-preempt", "requeue"});
  must_do(agent, {"drain", "--in", "200ms"});
  EXPECT_EQ(agent.bridle({"wait", ended}).status, 124);
  EXPECT_EQ(agent.record(ended)["reason"], "drained");
  EXPECT_THAT(agent.read("ended.out"), AllOf(HasSubstr("root drained the node"), HasSubstr("--on-preempt")));
  EXPECT_TRUE(comes_to(agent, requeued, "queued"));
  EXPECT_THAT(suspend_reasons_of(agent, suspended), ElementsAre("drain"));
  EXPECT_TRUE(kernel_froze(agent, suspended));
  EXPECT_THAT(agent.bridle({"resume", suspended}).err, HasSubstr("undrain"));

  agent.restart();
  EXPECT_EQ(state_of(agent, requeued), "queued");
  must_do(agent, {"undrain"});
  EXPECT_THAT(suspend_reasons_of(agent, suspended), IsEmpty());
  EXPECT_TRUE(comes_to(agent, requeued, "running"));
  EXPECT_EQ(agent.record(requeued)["restarts"], 1);
}

TEST(Drain, ActsOnTheAgentsReturnIfItsTimeCameMeanwhile) {
  Agent agent;
  const std::string id = idle_job(agent);
  const Seconds delay(0.5 * slowness());
  must_do(agent, {"drain", "--in", fmt::format("{}s", delay.count())});
  const auto due = std::chrono::steady_clock::now() + delay;
  agent.crash();
  ASSERT_TRUE(eventually([&] { return std::chrono::steady_clock::now() > due; }));
  agent.start();
  EXPECT_EQ(agent.await_end(id)["reason"], "drained");
}

TEST(Drain, ABadTimeChangesNothing) {
  Agent agent;
  for (const auto& [args, cause] :
       {std::pair(Args{"--in", "90"}, "90s"), std::pair(Args{"--at", "2001-01-01T00:00"}, "has passed"),
        std::pair(Args{"--in", "unlimited"}, "leave it out"),
        std::pair(Args{"--in", "1h", "--at", "17:00"}, "use one of them")}) {
    const Outcome outcome = agent.bridle(join({"drain"}, args));
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
  EXPECT_EQ(agent.bridle({"run", "true"}).status, 0);
}

}  // namespace
}  // namespace bridle::test
