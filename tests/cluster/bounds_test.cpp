// A cluster's job is bound by what binds a node's own: ceilings, an operator's word, and its own limits.
#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

const Args kRunsAgain{"--pids", "100", "--on-preempt", "requeue", "--", "payload", "hold"};

TEST(Bounds, APartsOwnIdIsNoWayRoundTheBanksLimits) {
  const Lab lab({.nodes = 1});
  const RunOptions owner = lab.on("node1", kOwner);
  lab.must({"bank", "limit", "root", "--job-time", "1h"});
  const std::string id = lab.running_job({"--", "payload", "hold"}, owner);
  ASSERT_EQ(lab.record("1")["part_of"], id);
  EXPECT_THAT(refusal(lab.bridle({"set", id, "--wall-time", "9h"}, owner)), HasSubstr("job-time"));
  EXPECT_THAT(refusal(lab.bridle({"set", "1", "--wall-time", "9h"}, owner)), HasSubstr("bridle set " + id));
  EXPECT_EQ(lab.record("1")["limits"]["wall_time_seconds"], 3600);
}

TEST(Bounds, AGroupsCeilingHoldsForAChange) {
  constexpr uid_t kNobody = 65534;
  const Lab lab({.nodes = 1, .settings = {{"nodes", "[[limits]]\ngroups = [\"nogroup\"]\npids = 100\n"}}});
  const RunOptions owner = lab.on("node1", kNobody);
  const std::string id = lab.running_job({"--", "payload", "hold"}, owner);
  EXPECT_THAT(refusal(lab.bridle({"set", id, "--pids", "200"}, owner)), HasSubstr("ceiling"));
  EXPECT_EQ(lab.record(id)["limits"]["pids"], 100);
}

TEST(Bounds, AJobCannotRaiseItsOwnLimits) {
  const Lab lab({.nodes = 1});
  const std::string id = lab.submit({"--pids", "100", "--output", "out", "--", "sh", "-c",
                                     "payload await go; bridle set $BRIDLE_JOB_ID --pids 200"},
                                    lab.on("node1", kOwner));
  ASSERT_TRUE(lab.comes_to(id, "running"));
  lab.write("go", "");
  const Json record = lab.await_end(id);
  EXPECT_EQ(record["exit_code"], 1);
  EXPECT_EQ(record["limits"]["pids"], 100);
  EXPECT_THAT(lab.read("out"), HasSubstr("only from outside"));
}

TEST(Bounds, AnOperatorsLimitFollowsAJobThroughTheQueueAndToAnotherNode) {
  const Lab lab;
  const RunOptions owner = lab.on("node1", kOwner);
  const std::string id = lab.running_job(kRunsAgain, owner);
  const auto expect_bound = [&] {
    EXPECT_THAT(refusal(lab.bridle({"set", id, "--pids", "60"}, owner)), HasSubstr("an operator has set"));
    EXPECT_EQ(lab.record(id)["limits"]["pids"], 50);
  };
  lab.must({"set", id, "--pids", "50"});
  expect_bound();

  const Json first = lab.record(id)["nodes"];
  lab.must({"drain", "--node", first[0], "--in", "0"});
  ASSERT_TRUE(eventually([&] {
    const Json record = lab.record(id);
    return record["state"] == "running" && record["nodes"] != first;
  }));
  expect_bound();

  lab.must({"drain", "--node", lab.record(id)["nodes"][0], "--in", "0"});
  ASSERT_TRUE(lab.comes_to(id, "queued"));
  expect_bound();
}

// The caller's name is all that makes them an operator on the job's node.
TEST(Bounds, TheJobsNodeTakesOnlyTheControllersWordForAnOperator) {
  const Lab lab(
      {.settings = {{"node1", fmt::format("[access]\noperators = [{}]\n[[limits]]\npids = 100\n", kOwner)},
                    {"node2", "[cluster]\nruns_jobs = false\n"},
                    {"controller", "[access]\noperator_nodes = [\"node1\"]\n"}}});
  const RunOptions owner = lab.on("node2", kOwner);
  const std::string id = lab.running_job({"--", "payload", "hold"}, owner);
  EXPECT_THAT(refusal(lab.bridle({"set", id, "--pids", "200"}, owner)), HasSubstr("ceiling"));
  lab.must({"suspend", id});
  EXPECT_THAT(refusal(lab.bridle({"resume", id}, owner)), HasSubstr("operator"));
  EXPECT_EQ(lab.record(id)["state"], "suspended");
}

}  // namespace
}  // namespace bridle::test
