// Nodes that shut down, lose power or die, and running a job again.
#include <csignal>

#include "tests/cluster/lab.h"
#include "tests/host/troubles.h"

namespace bridle::test {
namespace {

const Args kCountThenWait{"--output", "out", "--", "payload", "count", "200", "0.01", "await", "go"};

void expect_whole_count(const Lab& lab, const std::string& id) {
  lab.write("go", "");
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
  EXPECT_EQ(lab.read("out"), lab.run({"payload", "count", "200", "0"}).out);
}

TEST(NodeFailure, APowerCutContinuesAJobFromItsImage) {
  const Lab lab({.nodes = 1});
  const std::string saved = lab.running_job(join({"--checkpoint-every", "500ms"}, kCountThenWait));
  const std::string plain = lab.running_job({"--slots", "0.5", "--", "payload", "hold"});
  const std::string repeated = lab.running_job(
      {"--slots", "0.5", "--on-node-failure", "requeue", "--", "payload", "mark", "runs", "await", "go"});
  ASSERT_TRUE(eventually([&] { return !lab.record(saved).at("checkpoint").at("generation").is_null(); }));
  lab.crash("node1");
  lab.start("node1", as_after_reboot(lab, lab.file("node1.state")));
  EXPECT_EQ(lab.await_end(plain)["reason"], "node-failure");
  expect_whole_count(lab, saved);
  EXPECT_EQ(lab.await_end(repeated)["exit_code"], 0);
  EXPECT_EQ(lab.lines("runs").size(), 2);
}

TEST(NodeFailure, AShutdownMovesWhatCanBeSaved) {
  const Lab lab;
  const std::string id = lab.running_job(join({"--checkpoint", "criu"}, kCountThenWait));
  const std::string first = lab.record(id)["nodes"][0];
  const std::string other = first == "node1" ? "node2" : "node1";
  const pid_t agent = lab.await_pid(lab.file(first + ".pid"));
  lab.signal(first, SIGPWR);
  ASSERT_TRUE(eventually([&] { return !is_alive(agent); }));
  EXPECT_TRUE(eventually([&] {
    const Json record = lab.json({"show", id}, lab.on(other));
    return record["state"] == "running" && record["nodes"][0] == other;
  }));
  lab.start(first);
  expect_whole_count(lab, id);
}

TEST(NodeFailure, ADeadNodesJobsGoOnAndItEndsItsOwnCopiesWhenItReturns) {
  const Lab lab({.settings = {{"controller", "[nodes]\nsilence = \"3s\"\n"}}});
  lab.must({"drain"});
  ASSERT_TRUE(lab.node_comes_to("node1", "draining"));
  const std::string plain = lab.running_job({"--", "payload", "hold"});
  const std::string repeated =
      lab.running_job({"--on-node-failure", "requeue", "--", "payload", "mark", "runs", "await", "go"});
  const pid_t first_run = lab.await_pid("runs");
  lab.must({"undrain"});
  EXPECT_THAT(refusal(lab.bridle({"drain", "--node", "node2", "--dead"})), HasSubstr("not dead"));
  lab.crash("node2");
  ASSERT_TRUE(lab.node_comes_to("node2", "down"));
  EXPECT_THAT(refusal(lab.bridle({"drain", "--node", "node2", "--dead"}, lab.on("node1", kOwner))),
              HasSubstr("operator"));
  lab.must({"drain", "--node", "node2", "--dead"});
  EXPECT_EQ(lab.await_end(plain)["reason"], "node-failure");
  ASSERT_TRUE(eventually([&] { return lab.lines("runs").size() == 2; }));

  lab.start("node2");
  ASSERT_TRUE(lab.node_comes_to("node2", "up"));
  EXPECT_FALSE(is_alive(first_run));
  EXPECT_EQ(lab.record(repeated)["state"], "running");
  lab.write("go", "");
  EXPECT_EQ(lab.await_end(repeated)["exit_code"], 0);
}

TEST(ClusterRerun, AnEndedJobKeepsItsImageAndIsRestoredWithMore) {
  const Lab lab;
  const std::string id = lab.running_job(
      {"--checkpoint", "criu", "--mem", "64M", "--", "payload", "await", "go", "touch", "128"});
  lab.must({"checkpoint", id});
  lab.write("go", "");
  EXPECT_EQ(lab.await_end(id)["reason"], "memory");
  EXPECT_EQ(lab.json({"checkpoints", "ls"}).at(0)["id"], id);
  lab.must({"restore", id, "--mem", "256M"});
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
  EXPECT_THAT(lab.json({"checkpoints", "ls"}), IsEmpty());
}

TEST(ClusterRerun, RequeueRunsAFailedJobAgainAndThoseThatWaitedOnItWaitAgain) {
  const Lab lab({.nodes = 1});
  const std::string first =
      lab.submit({"--hold", "--output", "out", "--", "sh", "-c", "echo $BRIDLE_RESTARTS; test -e mended"});
  const std::string second = lab.submit({"--after", first, "--", "true"});
  const std::string third = lab.submit({"--after", second, "--", "true"});
  EXPECT_THAT(refusal(lab.bridle({"requeue", first})), HasSubstr("is held"));
  lab.must({"release", first});
  EXPECT_EQ(lab.await_end(third)["reason"], "cancelled");
  lab.write("mended", "");
  lab.must({"requeue", first});
  EXPECT_EQ(lab.await_end(third)["exit_code"], 0);
  EXPECT_EQ(lab.read("out"), "0\n1\n");
  lab.stop("controller");
  lab.start("controller");
  EXPECT_EQ(lab.record(first)["exit_code"], 0);
  EXPECT_THAT(lab.log("controller"), testing::Not(HasSubstr("older copy")));
}

TEST(NodeFailure, ARankThatFailsForTheLossOfItsPeerIsNotBlamed) {
  const Lab lab;
  const std::string id =
      lab.running_job({"--nodes", "2", "--each-node", "--on-node-failure", "requeue", "--", "sh", "-c", R"(
    test $BRIDLE_RESTARTS = 0 || exit 0
    test $BRIDLE_NODE = node2 || exec payload await lost exit 1
    trap 'touch lost; payload await go; exit 143' TERM
    echo $$ >pid; while :; do sleep 0.05; done)"});
  lab.await_pid("pid");
  lab.signal("node2", SIGPWR);
  ASSERT_TRUE(eventually([&] { return lab.record("1")["state"] == "ended"; }));
  lab.write("go", "");
  ASSERT_TRUE(lab.comes_to(id, "queued"));
  lab.stop("node2");
  lab.start("node2");
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
}

TEST(ClusterRerun, APurgeChangesNoDependencysOutcome) {
  const Lab lab({.nodes = 1});
  const std::string first = lab.running_job({"--", "payload", "await", "go"});
  const std::string next = lab.submit({"--hold", "--after", first, "--", "true"});
  const std::string cleanup = lab.submit({"--hold", "--after", "fail:" + first, "--", "touch", "ran"});
  lab.write("go", "");
  lab.await_end(first);
  lab.must({"purge", "--cluster", "--user", "root"});
  lab.bridle({"release", next, cleanup});
  EXPECT_EQ(lab.await_end(next)["exit_code"], 0);
  EXPECT_EQ(lab.await_end(cleanup)["reason"], "cancelled");
  EXPECT_THAT(refusal(lab.bridle({"requeue", cleanup})), HasSubstr("would be cancelled again"));
  EXPECT_FALSE(lab.exists("ran"));
}

}  // namespace
}  // namespace bridle::test
