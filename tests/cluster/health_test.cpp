// A node's fault makes jobs wait or go elsewhere, and ends none.
#include <csignal>

#include "tests/cluster/lab.h"
#include "tests/host/troubles.h"

namespace bridle::test {
namespace {

void expect_all_to_run_once(const Lab& lab, int jobs, const RunOptions& caller = {}) {
  Args ids;
  for (int count = 0; count < jobs; ++count) {
    ids.push_back(lab.submit({"--", "sh", "-c", "echo $BRIDLE_JOB_ID >>ran"}, caller));
  }
  for (const std::string& id : ids) {
    EXPECT_EQ(lab.await_end(id)["exit_code"], 0) << id;
  }
  EXPECT_THAT(lab.lines("ran"), testing::UnorderedElementsAreArray(ids));
}

void expect_unhealthy(const Lab& lab, const std::string& node, const std::string& cause) {
  EXPECT_TRUE(lab.node_comes_to(node, "unhealthy"));
  EXPECT_THAT(lab.bridle({"nodes"}).err, AllOf(HasSubstr(node), HasSubstr(cause)));
}

TEST(NodeHealth, AFullScratchDiskLosesNoJob) {
  const Lab lab({.nodes = 3});
  mount_small_disk(lab.file("node1.scratch"), 2, "755");
  const std::string filler = fill_disk(lab, lab.file("node1.scratch"));
  expect_all_to_run_once(lab, 60);
  expect_unhealthy(lab, "node1", "is full");
  const std::string wide = lab.submit({"--nodes", "3", "--", "true"});
  EXPECT_TRUE(lab.explains(wide, "node1 is unhealthy (the disk of the scratch directory"));
  std::filesystem::remove(filler);
  EXPECT_EQ(lab.await_end(wide)["exit_code"], 0);
}

TEST(NodeHealth, AFullStateDiskLosesNoJob) {
  const Lab lab({.nodes = 3});
  lab.stop("node1");
  mount_small_disk(lab.file("node1.state"), 8);
  lab.start("node1");
  ASSERT_TRUE(lab.node_comes_to("node1", "up"));
  const std::string filler = fill_disk(lab, lab.file("node1.state"));
  expect_all_to_run_once(lab, 30);
  expect_unhealthy(lab, "node1", "is full");
  std::filesystem::remove(filler);
  EXPECT_TRUE(lab.node_comes_to("node1", "up"));
}

TEST(NodeHealth, AScratchDirectoryThatCannotBeMadeLosesNoJob) {
  const Lab lab;
  std::filesystem::remove(lab.file("node1.scratch"));
  lab.write(lab.file("node1.scratch"), "");
  expect_all_to_run_once(lab, 20);
  expect_unhealthy(lab, "node1", "node1.scratch");
  std::filesystem::remove(lab.file("node1.scratch"));
  EXPECT_TRUE(lab.node_comes_to("node1", "up"));
}

TEST(NodeHealth, OneJobThatFillsTheScratchDiskCostsOthersNone) {
  const Lab lab({.nodes = 1});
  mount_small_disk(lab.file("node1.scratch"), 4, "755");
  const std::string hog = lab.running_job(
      {"--", "sh", "-c", "head -c 8M /dev/zero >$BRIDLE_SCRATCH/all; payload mark full await go"},
      lab.on("node1", kStranger));
  lab.await_pid("full");
  Args ids;
  for (int count = 0; count < 30; ++count) {
    ids.push_back(lab.submit({"--", "true"}, lab.on("node1", kOwner)));
  }
  expect_unhealthy(lab, "node1", "is full");
  lab.write("go", "");
  for (const std::string& id : ids) {
    EXPECT_EQ(lab.await_end(id)["exit_code"], 0) << id;
  }
}

TEST(NodeHealth, AJobWaitsWhileItsNodeDoesNotKnowItsOwner) {
  const Lab lab({.settings = {{"node1", "[cluster]\nruns_jobs = false\n"}}});
  constexpr uid_t kNobody = 65534;
  lab.write("passwd", "root:x:0:0::/root:/bin/sh\n");
  lab.write("nsswitch", "passwd: files\ngroup: files\n");
  lab.stop("node2");
  lab.start("node2", with_file(lab.path("passwd"), "/etc/passwd",
                               with_file(lab.path("nsswitch"), "/etc/nsswitch.conf")));
  const std::string id = lab.submit({"--output", "out", "--", "id", "-g"}, lab.on("node1", kNobody));
  expect_unhealthy(lab, "node2", "does not know nobody");
  EXPECT_FALSE(lab.exists("out"));
  lab.write("passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:61100::/:/bin/sh\n");
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
  EXPECT_EQ(lab.read("out"), "61100\n");
}

void give_all_hooks(const Lab& lab, int nodes, const std::string& settings) {
  for (int number = 1; number <= nodes; ++number) {
    const std::string name = fmt::format("node{}", number);
    lab.configure(name, "[hooks]\n" + settings);
    lab.signal(name, SIGHUP);
    ASSERT_TRUE(eventually([&] { return lab.log(name).find("reloaded") != std::string::npos; }));
  }
}

TEST(NodeHealth, AFailedPrologSendsJobsElsewhere) {
  const Lab lab;
  give_all_hooks(
      lab, 2,
      hook_setting(lab, "prolog", "test $BRIDLE_NODE = node2 || { echo no licence server; exit 1; }"));
  const std::string wide = lab.submit({"--nodes", "2", "--each-node", "--", "payload", "mark", "wide"});
  expect_unhealthy(lab, "node1", "no licence server");
  expect_all_to_run_once(lab, 10);
  EXPECT_FALSE(lab.exists("wide"));
  EXPECT_EQ(lab.record(wide)["started_at"], nullptr);
  give_all_hooks(lab, 1, "");
  EXPECT_EQ(lab.await_end(wide)["exit_code"], 0);
  EXPECT_EQ(lab.lines("wide").size(), 2);
}

TEST(NodeHealth, AJobThatFailsOnThreeHealthyNodesIsHeld) {
  const Lab lab({.nodes = 3});
  give_all_hooks(lab, 3,
                 "health_interval = \"1s\"\n" +
                     hook_setting(lab, "prolog", "test $BRIDLE_JOB_ID != c1 || test -e mended"));
  const std::string id = lab.submit({"--output", "out", "--", "echo", "done"});
  ASSERT_TRUE(lab.comes_to(id, "held"));
  EXPECT_TRUE(lab.explains(id, "could not be started on node"));
  expect_all_to_run_once(lab, 3);
  lab.write("mended", "");
  lab.must({"release", id});
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
  EXPECT_EQ(lab.read("out"), "done\n");
}

}  // namespace
}  // namespace bridle::test
