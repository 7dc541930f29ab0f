#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

Args on_both_nodes(const std::string& script, const Args& options = {}) {
  return join(options, {"--nodes", "2", "--each-node", "--", "sh", "-c", script});
}

TEST(WideJobs, RunOnEachNodeAndSumTheirUsage) {
  const Lab lab;
  const Json record =
      lab.await_end(lab.submit(on_both_nodes("echo $BRIDLE_NODE_RANK >>ranks; payload spin 0.3")));
  EXPECT_EQ(record["exit_code"], 0);
  EXPECT_THAT(record["nodes"], UnorderedElementsAre("node1", "node2"));
  EXPECT_THAT(lab.lines("ranks"), UnorderedElementsAre("0", "1"));
  EXPECT_GE(record["cpu_seconds"], 0.58);
}

TEST(WideJobs, EndEverywhereWhenOnePartFails) {
  const Lab lab;
  const std::string script =
      "test $BRIDLE_NODE_RANK = 0 && exec payload mark {0} hold; payload await {0} {1}";
  const std::string failing = lab.submit(on_both_nodes(fmt::format(fmt::runtime(script), "one", "exit 9")));
  EXPECT_EQ(lab.bridle({"wait", failing}).status, 9);
  EXPECT_FALSE(is_alive(lab.await_pid("one")));

  const std::string greedy =
      lab.submit(on_both_nodes(fmt::format(fmt::runtime(script), "two", "touch 300"), {"--mem", "80M"}));
  EXPECT_EQ(lab.await_end(greedy)["reason"], "memory");
  EXPECT_FALSE(is_alive(lab.await_pid("two")));
}

TEST(WideJobs, AreNoSuccessForHavingFinishedOnOneNode) {
  const Lab lab;
  const std::string id = lab.submit(on_both_nodes("test $BRIDLE_NODE_RANK = 0 || payload mark pid hold"));
  lab.await_pid("pid");
  ASSERT_TRUE(eventually([&] { return !events_with_action(lab.record(id), "finish").empty(); }));
  lab.must({"kill", id});
  EXPECT_EQ(lab.await_end(id)["reason"], "cancelled");
}

TEST(WideJobs, AreWarnedOfADrainOnAnyOfTheirNodes) {
  const Lab lab;
  const std::string id = lab.trapping_job({"--nodes", "2", "--warn", "USR1@2h"}, "'touch warned' USR1");
  const std::string second = lab.record(id)["nodes"][1];
  lab.must({"drain", "--node", second, "--in", "1h"});
  ASSERT_TRUE(eventually([&] { return lab.exists("warned"); }));
  EXPECT_LE(std::stoi(lab.must({"left", id})), 3600);
  lab.must({"undrain", "--node", second});
  EXPECT_TRUE(eventually([&] { return std::stoi(lab.must({"left", id})) > 3600; }));
}

TEST(WideJobs, ExplainTheirEndOnce) {
  const Lab lab({.nodes = 3});
  const std::string id =
      lab.submit({"--nodes", "3", "--each-node", "-o", "out", "--", "payload", "mark", "pids", "hold"});
  ASSERT_TRUE(eventually([&] { return lab.lines("pids").size() == 3; }));
  lab.must({"kill", id});
  ASSERT_TRUE(eventually([&] { return lab.json({"ls"}).empty() && !lab.lines("out").empty(); }));
  EXPECT_THAT(lab.lines("out"),
              ElementsAre(HasSubstr("cancelled it"), testing::ContainsRegex("on node. it used")));
}

TEST(WideJobs, StartNowhereIfOneNodeRefuses) {
  const Lab lab({.settings = {{"node2", "[cluster]\nuids = \"1000-59999\"\n"}}});
  EXPECT_EQ(lab.await_end(lab.submit(on_both_nodes("touch ran")))["reason"], "launch-failed");
  EXPECT_FALSE(lab.exists("ran"));
}

TEST(WideJobs, AreSuspendedEverywhereWhileOneNodeIsDrained) {
  const Lab lab;
  const std::string id = lab.running_job(
      on_both_nodes("while sleep 0.01; do echo >>$BRIDLE_NODE; done", {"--on-preempt", "suspend"}));
  const auto state_on = [&](const std::string& node) {
    return lab.json({"show", "1"}, lab.on(node))["state"];
  };
  for (const auto& [drained, other] : {std::pair("node1", "node2"), {"node2", "node1"}}) {
    lab.must({"drain", "--node", drained, "--in", "0"});
    EXPECT_TRUE(eventually([&, other = other] { return state_on(other) == "suspended"; }));
    EXPECT_THAT(lab.record(id)["suspended_by"], ElementsAre("drain"));
    EXPECT_THAT(refusal(lab.bridle({"resume", id})), HasSubstr("the node is drained"));
    lab.must({"undrain", "--node", drained});
    EXPECT_TRUE(lab.grows(drained) && lab.grows(other));
  }
}

TEST(WideJobs, AreNotIdleForWhatOneNodeSees) {
  const Lab lab({.settings = {{"nodes", "[idle]\nafter = \"1s\"\n"}}});
  const std::string wide = lab.running_job({"--nodes", "2", "--", "payload", "hold"});
  const std::string narrow = lab.submit({"--", "payload", "hold"});
  EXPECT_TRUE(lab.comes_to(narrow, "suspended"));
  EXPECT_THAT(events_with_rule(lab.record(wide), "idle"), IsEmpty());
}

TEST(WideJobs, HoldTheRanksOfAnMpirunThatIsToldHowToStartThem) {
  const Lab lab({.wrapper = kOwnNetwork});
  lab.write("job", R"(#!/bin/sh
#BRIDLE --nodes 2 --slots 2 --output out
mpirun --mca plm_rsh_agent "bridle rsh" --mca oob_tcp_if_include lo \
  --mca rtc_hwloc_vmhole none --hostfile "$BRIDLE_HOSTFILE" \
  --bind-to none sh -c 'grep ^0:: /proc/self/cgroup'
)");
  const Json record = lab.await_end(lab.submit({"job"}, lab.on("node1", kOwner)));
  ASSERT_EQ(record["exit_code"], 0) << lab.read("out");
  for (const std::string node : {"node1", "node2"}) {
    const std::string instance = lab.lines(lab.file(node + ".state/instance")).at(0);
    EXPECT_THAT(lab.lines("out"), testing::Contains(AllOf(HasSubstr(instance), HasSubstr("/job-"))).Times(2));
  }
}

// Each part appends its job's letter to one file, which is then the order in which they ran on any node.
TEST(ClusterGangs, TakeTurnsTogetherWithOrWithoutTheController) {
  const Lab lab({.settings = {{"controller", "[gang]\nslice = \"200ms\"\n"}}});
  const auto gang = [&](char letter) {
    return lab.running_job(on_both_nodes(fmt::format("while sleep 0.01; do printf {} >>turns; done", letter),
                                         {"--gang", "--slots", "2"}));
  };
  const Args ids{gang('a'), gang('b')};
  const auto switches = [&] {
    std::string turns = lab.read("turns");
    return std::distance(turns.begin(), std::unique(turns.begin(), turns.end()));
  };
  lab.crash("controller");
  lab.write("turns", "");
  const auto began = std::chrono::steady_clock::now();
  ASSERT_TRUE(eventually([&] { return switches() >= 8; }));
  // Out of step, they would change places some thirty times in each turn.
  EXPECT_LE(switches(), 5 * (Seconds(std::chrono::steady_clock::now() - began).count() / 0.2 + 1))
      << lab.read("turns");

  lab.start("controller");
  ASSERT_TRUE(lab.node_comes_to("node1", "up") && lab.node_comes_to("node2", "up"));
  lab.must({"kill", "--grace", "0", ids[0]});
  EXPECT_GT(lab.record(ids[0])["suspended_seconds"], 0.3);
  EXPECT_TRUE(lab.grows("turns"));
}

TEST(ClusterGangs, HaveTheTurnsOfOneThatIsSuspended) {
  const Lab lab({.settings = {{"controller", "[gang]\nslice = \"200ms\"\n"}}});
  const auto gang = [&] {
    return lab.running_job(on_both_nodes("payload hold", {"--gang", "--slots", "2"}));
  };
  const Args ids{gang(), gang()};
  EXPECT_TRUE(lab.explains(ids[1], "party 2 of 2"));
  lab.must({"suspend", ids[0]});
  EXPECT_TRUE(lab.explains(ids[0], "bridle resume " + ids[0]));
  EXPECT_TRUE(lab.explains(ids[1], "party 1 of 1"));
  lab.must({"resume", ids[0]});
  EXPECT_TRUE(lab.explains(ids[1], "party 2 of 2"));
}

std::string local_job(const Lab& lab, const Args& args) {
  Args command{"run", "--detach", "--slots", "2"};
  command.insert(command.end(), args.begin(), args.end());
  return lab.must(command);
}

TEST(ClusterPreemption, ComesAfterTheWarningAndOnlyIfItIsStillNeeded) {
  const Lab lab({.nodes = 1, .settings = {{"nodes", "[preemption]\nnotice = '1h'\n"}}});
  const auto warned_job = [&](const std::string& lead) {
    return lab.trapping_job({"--slots", "2", "--warn", "USR1@" + lead}, "'touch warned' USR1");
  };
  const Args urgent{"--class", "expedite", "--", "payload", "hold"};
  const std::string patient = warned_job("10m");
  const std::string withdrawn = lab.submit(urgent);
  ASSERT_TRUE(eventually([&] { return lab.exists("warned"); }));
  lab.must({"kill", withdrawn});
  EXPECT_TRUE(eventually([&] { return lab.record(patient)["announced_stop"].is_null(); }));
  EXPECT_THAT(events_with_action(lab.record(patient), "suspend"), IsEmpty());
  lab.must({"kill", patient});

  const std::string brief = warned_job("1s");
  lab.running_job(urgent);
  EXPECT_TRUE(lab.comes_to(brief, "suspended"));
  EXPECT_TRUE(eventually([&] { return events_with_action(lab.record(brief), "warn").size() == 1; }));
}

TEST(ClusterPreemption, TakesTheRoomOfANodesOwnLowerClasses) {
  const Lab lab({.nodes = 1});
  const std::string standby = local_job(lab, {"--class", "standby", "--", "payload", "hold"});
  const std::string normal = lab.running_job({"--slots", "2", "--", "payload", "await", "go"});
  EXPECT_EQ(lab.await_end(standby)["reason"], "preempted");
  EXPECT_TRUE(lab.explains(standby, normal));
  lab.write("go", "");
  lab.await_end(normal);

  const std::string local = local_job(lab, {"--", "payload", "hold"});
  ASSERT_TRUE(eventually([&] { return lab.json({"nodes"})[0]["free_cpus"] == 0; }));
  const std::string equal = lab.submit({"--slots", "2", "--", "true"});
  lab.running_job({"--class", "expedite", "--slots", "2", "--", "payload", "await", "done"});
  EXPECT_EQ(lab.record(local)["state"], "suspended");
  lab.write("done", "");
  EXPECT_TRUE(lab.comes_to(local, "running"));
  EXPECT_EQ(lab.record(equal)["state"], "queued");
}

TEST(ClusterPreemption, YieldsToANodesOwnHigherClass) {
  const Lab lab;
  const std::string wide = lab.running_job(on_both_nodes("payload hold", {"--slots", "2"}));
  local_job(lab, {"--class", "expedite", "--", "payload", "await", "go"});
  EXPECT_TRUE(lab.comes_to(wide, "suspended"));
  EXPECT_TRUE(eventually([&] { return lab.json({"show", "1"}, lab.on("node2"))["state"] == "suspended"; }));
  lab.write("go", "");
  EXPECT_TRUE(lab.comes_to(wide, "running"));
}

TEST(ClusterPreemption, ByANodesOwnJobRequeuesOrSavesAsAsked) {
  const Lab lab({.nodes = 1});
  const std::string again =
      lab.running_job({"--class", "standby", "--on-preempt", "requeue", "--", "payload", "hold"});
  const std::string saved =
      lab.running_job({"--class", "standby", "--checkpoint", "criu", "--", "payload", "hold"});
  local_job(lab, {"--", "payload", "await", "go"});
  ASSERT_TRUE(lab.comes_to(again, "queued"));
  ASSERT_TRUE(lab.comes_to(saved, "checkpointed"));
  lab.write("go", "");
  EXPECT_TRUE(lab.comes_to(again, "running"));
  EXPECT_TRUE(lab.comes_to(saved, "running"));
}

TEST(NodeDefaults, MakeOnlyTheNodesOwnJobsStandby) {
  const Lab lab({.nodes = 1, .settings = {{"nodes", "[defaults]\nclass = \"standby\"\n"}}});
  const std::string local = local_job(lab, {"--", "payload", "hold"});
  const std::string id = lab.running_job({"--slots", "2", "--", "payload", "hold"});
  EXPECT_EQ(lab.await_end(local)["reason"], "preempted");
  EXPECT_EQ(lab.record(id)["class"], "normal");
}

TEST(NodeDefaults, RequeueAJobThatTheNodeHasPreempted) {
  const Lab lab({.nodes = 1, .settings = {{"nodes", "[defaults]\non_preempt = \"requeue\"\n"}}});
  const std::string id = lab.running_job({"--class", "standby", "--slots", "2", "--", "payload", "hold"});
  EXPECT_EQ(lab.record(id)["on_preempt"], "requeue");
  local_job(lab, {"--", "payload", "await", "go"});
  ASSERT_TRUE(lab.comes_to(id, "queued"));
  lab.write("go", "");
  EXPECT_TRUE(lab.comes_to(id, "running"));
}

TEST(NodeDefaults, StayInTheRecordAndDoNotBindARerun) {
  const Lab lab({.nodes = 1, .settings = {{"nodes", "[defaults]\nmem = \"500M\"\n"}}});
  const std::string id = lab.submit({"--", "false"});
  EXPECT_EQ(lab.await_end(id)["limits"]["memory_bytes"], 500 << 20);
  lab.must({"drain", "--node", "node1"});
  lab.must({"requeue", id});
  EXPECT_EQ(lab.record(id)["limits"]["memory_bytes"], nullptr);
}

TEST(Allocation, NeedsNoProcessAndOutlastsItsAgentAndASignal) {
  const Lab lab;
  const std::string id =
      lab.running_job({"--nodes", "2", "--", "payload", "ignore", "USR1", "mark", "deaf", "await", "go"});
  lab.await_pid("deaf");
  EXPECT_EQ(lab.record(id)["live_processes"].size(), 1);
  lab.must({"signal", "USR1", id});
  lab.crash("node2");
  lab.start("node2");
  EXPECT_EQ(lab.must({"exec", id, "--node", "node2", "--", "echo", "here"}), "here");
  lab.write("go", "");
  const Json record = lab.await_end(id);
  EXPECT_EQ(record["reason"], "exited");
  EXPECT_EQ(record["exit_code"], 0);
}

TEST(ClusterPreemption, ClearsEveryNodeForAHigherClass) {
  const Lab lab;
  const std::string standby =
      lab.running_job({"--class", "standby", "--slots", "2", "--", "payload", "hold"});
  const std::string normal =
      lab.running_job({"--slots", "2", "--output", "out", "--", "payload", "count", "50000", "0.01"});
  const std::string urgent =
      lab.running_job(on_both_nodes("payload await go", {"--class", "expedite", "--slots", "2"}));
  EXPECT_EQ(lab.await_end(standby)["reason"], "preempted");
  EXPECT_EQ(lab.record(normal)["state"], "suspended");
  EXPECT_TRUE(lab.explains(normal, urgent));

  lab.write("go", "");
  EXPECT_TRUE(lab.comes_to(normal, "running"));
  EXPECT_TRUE(lab.grows("out"));
}

}  // namespace
}  // namespace bridle::test
