#include "tests/host/sharing_fixture.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

AgentOptions small_node(const std::string& more = "") {
  return {.settings = "[node]\ncpus = 2\nmemory = \"1G\"\n" + more};
}

TEST(Preemption, SuspendsOnlyAsManyOfALowerClassAsItMustAndResumesThem) {
  Agent agent(small_node());
  const std::string older = idle_job(agent);
  const std::string newer = idle_job(agent);
  const std::string urgent = idle_job(agent, {"--class", "expedite"});
  EXPECT_EQ(state_of(agent, urgent), "running");
  EXPECT_EQ(state_of(agent, older), "running");
  EXPECT_THAT(suspend_reasons_of(agent, newer), ElementsAre("preemption"));
  EXPECT_TRUE(eventually([&] { return kernel_froze(agent, newer); }));
  const Json evidence = events_with_action(agent.record(newer), "suspend").at(0)["evidence"];
  EXPECT_EQ(evidence["for_job"], urgent);
  EXPECT_EQ(evidence["considered"], newer + " " + older);
  EXPECT_THAT(agent.bridle({"why", newer}).out, HasSubstr("of the higher class expedite, preempted it"));
  EXPECT_THAT(agent.bridle({"resume", newer}).err, HasSubstr("goes on when there is room"));

  agent.crash();
  agent.start();
  EXPECT_THAT(suspend_reasons_of(agent, newer), ElementsAre("preemption"));
  must_do(agent, {"kill", older});
  EXPECT_TRUE(comes_to(agent, newer, "running"));
  EXPECT_FALSE(kernel_froze(agent, newer));
}

TEST(Preemption, SparesItsOwnClassAndAllWhenTheJobFits) {
  Agent agent(small_node());
  const std::string standby = idle_job(agent, {"--class", "standby"});
  const std::string normal = idle_job(agent);
  EXPECT_EQ(state_of(agent, standby), "running");
  idle_job(agent, {"--class", "standby"});
  for (const Json& job : agent.json({"ls", "--all"})) {
    EXPECT_EQ(job["state"], "running") << job;
  }
}

TEST(Preemption, EndsAStandbyJobBeforeTheArrivalStarts) {
  Agent agent(small_node());
  Process standby = agent.background({"bridle", "run", "--class", "standby", "--slots", "2", "--", "payload",
                                      "trap", "TERM", "mark", "low", "hold"});
  const std::string victim = job_that_marked(agent, "low");
  const Json arrival = agent.await_end(agent.detach({"--", "true"}));
  const Outcome outcome = standby.wait();
  EXPECT_EQ(outcome.status, 124);
  EXPECT_EQ(outcome.out, "trapped\n");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("preempted it"), HasSubstr("--on-preempt suspend")));
  const Json record = agent.record(victim);
  EXPECT_EQ(record["reason"], "preempted");
  EXPECT_LE(record["ended_at"], arrival["started_at"]);
  EXPECT_EQ(arrival["exit_code"], 0);
}

TEST(Preemption, ALongGraceCannotHoldTheArrivalBack) {
  Agent agent(small_node("[preemption]\ngrace = \"100ms\"\n"));
  const std::string victim = agent.detach({"--class", "standby", "--slots", "2", "--grace", "1h", "--",
                                           "payload", "ignore", "TERM", "mark", "low", "hold"});
  agent.await_pid("low");
  EXPECT_EQ(agent.bridle({"run", "true"}).status, 0);
  EXPECT_EQ(agent.record(victim)["signal"], 9);
}

TEST(Preemption, ARequeuedJobRunsAgainUnderItsIdAndKeepsItsOutputAndUsage) {
  Agent agent(small_node());
  const std::string id = agent.detach(
      {"--class", "standby", "--on-preempt", "requeue", "--slots", "2", "--output", "log", "--", "sh", "-c",
       "echo run $BRIDLE_RESTARTS; payload spin 0.2 mark run$BRIDLE_RESTARTS await done"},
      {.user = User{kOwner}});
  Process waiter = agent.background({"bridle", "wait", id});
  agent.await_pid("run0");
  const std::string arrival = idle_job(agent);
  ASSERT_TRUE(comes_to(agent, arrival, "running"));
  ASSERT_TRUE(comes_to(agent, id, "queued"));
  EXPECT_THAT(agent.bridle({"why", id}).out, HasSubstr("it was requeued"));

  agent.crash();
  agent.start();
  agent.write("done", "");
  must_do(agent, {"kill", arrival});
  const Outcome waited = waiter.wait();
  EXPECT_EQ(waited.status, 0) << waited;
  const Json record = agent.record(id);
  EXPECT_EQ(record["reason"], "exited");
  EXPECT_EQ(record["restarts"], 1);
  EXPECT_GE(record["cpu_seconds"], 0.4);
  EXPECT_THAT(agent.read("log"), AllOf(testing::StartsWith("run 0\n"), testing::EndsWith("run 1\n")));
}

TEST(Preemption, ARequeuedJobCanBeCancelled) {
  Agent agent(small_node());
  const std::string id = idle_job(agent, {"--class", "standby", "--on-preempt", "requeue", "--slots", "2"});
  idle_job(agent);
  ASSERT_TRUE(comes_to(agent, id, "queued"));
  must_do(agent, {"kill", id});
  EXPECT_EQ(agent.bridle({"wait", id}).status, 143);
}

TEST(Preemption, NoJobIsSuspendedForMemoryWhichItWouldKeep) {
  Agent agent(small_node("when_full = \"wait\"\n"));
  const std::string keeper = idle_job(agent, {"--mem", "800M"});
  const std::string urgent = idle_job(agent, {"--class", "expedite", "--mem", "800M"});
  EXPECT_EQ(state_of(agent, keeper), "running");
  EXPECT_EQ(state_of(agent, urgent), "queued");
  EXPECT_THAT(agent.bridle({"why", urgent}).out, HasSubstr("node's memory"));
}

TEST(Preemption, AJobThatAskedIsWarnedFirstAndSparedIfTheArrivalGoesAway) {
  Agent agent(small_node("[preemption]\nnotice = \"1h\"\n"));
  const std::string id =
      agent.detach({"--slots", "2", "--warn", "USR1@2h", "--", "sh", "-c",
                    "trap 'echo $$ >warned' USR1; echo $$ >ready; while :; do sleep 0.05; done"});
  agent.await_pid("ready");
  const std::string urgent = idle_job(agent, {"--class", "expedite"});
  agent.await_pid("warned");
  EXPECT_EQ(agent.record(id)["announced_stop"]["cause"], "preemption");
  EXPECT_EQ(state_of(agent, id), "running");
  EXPECT_THAT(agent.bridle({"why", urgent}).out, HasSubstr("making way for it"));

  must_do(agent, {"kill", urgent});
  EXPECT_TRUE(eventually([&] { return agent.record(id)["announced_stop"].is_null(); }));
  agent.reload(small_node("[preemption]\nnotice = \"100ms\"\n").settings);
  EXPECT_EQ(agent.bridle({"run", "--class", "expedite", "true"}).status, 0);
  const Json record = agent.record(id);
  EXPECT_EQ(events_with_action(record, "suspend").size(), 1);
  EXPECT_EQ(events_with_action(record, "warn").size(), 2);
}

TEST(Preemption, ExpeditingNeedsAGrant) {
  Agent agent(small_node(fmt::format("[access]\nexpedite = [{}]\n", kOwner)));
  const Args run{"run", "--class", "expedite", "true"};
  EXPECT_EQ(agent.bridle(run, {.user = User{kOwner}}).status, 0);
  const Outcome refused = agent.bridle(run, {.user = User{kStranger}});
  EXPECT_EQ(refused.status, 125);
  EXPECT_THAT(refused.err, HasSubstr("expedite"));
}

TEST(Preemption, OptionsThatCannotWorkAreRefused) {
  Agent agent;
  for (const auto& [command, cause] :
       {std::pair("bridle run --class urgent true", "standby"),
        std::pair("bridle run --on-preempt wait true", "requeue"),
        std::pair("bridle run --on-preempt requeue true", "--detach"),
        std::pair("bridle run -- bridle run --class standby true", "nested")}) {
    const Outcome outcome = agent.shell(command);
    EXPECT_EQ(outcome.status, 125) << command;
    EXPECT_THAT(outcome.err, HasSubstr(cause)) << command;
  }
  EXPECT_THAT(agent.json({"ls"}), IsEmpty());
}

}  // namespace
}  // namespace bridle::test
