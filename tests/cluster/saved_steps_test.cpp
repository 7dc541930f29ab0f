// Steps in a job that CRIU saves, on one node and on two.
#include "tests/cluster/joint_lab.h"

namespace bridle::test {
namespace {

class SavedSteps : public testing::TestWithParam<int> {
 protected:
  [[nodiscard]] std::string start(const std::string& line, const Args& options = {}) const {
    return lab_.start_job(GetParam(), line, options);
  }

  JointLab lab_{2};
};

TEST_P(SavedSteps, WhatARankHasWrittenSinceTheSaveIsRolledBack) {
  const std::string id = start(
      "payload mark ready await saved; srun -N1 -n1 sh -c 'mkdir new && echo line >>new/result'; "
      "payload mark written await go");
  lab_.await_pid("ready");
  lab_.must({"checkpoint", id});
  lab_.write("saved", "");
  lab_.await_pid("written");
  lab_.must({"kill", id});
  lab_.write("go", "");
  EXPECT_THAT(lab_.bridle({"restore", id}).err,
              AllOf(HasSubstr("new/result"), testing::Not(HasSubstr(".step"))));
  EXPECT_EQ(lab_.await_end(id)["exit_code"], 0);
  EXPECT_EQ(lab_.read("out"), "");
  EXPECT_EQ(lab_.read("new/result"), "line\n");
}

TEST_P(SavedSteps, AVacateTakesItsRanksAndEndsAVisitorsShell) {
  lab_.build_ranks("openmpi");
  const Args size{"--slots", "2"};
  const std::string id = start("srun -n2 ./ranks", size);
  ASSERT_TRUE(lab_.grows("out")) << lab_.read("out");
  Process visitor = lab_.background({"bridle", "exec", id, "--", "payload", "mark", "inside", "hold"});
  lab_.await_pid("inside");
  EXPECT_THAT(refusal(lab_.bridle({"checkpoint", id})), HasSubstr("an `exec` or a login is in it"));
  lab_.must({"checkpoint", "--vacate", id});
  EXPECT_NE(visitor.wait().status, 0);
  lab_.must({"restore", id});
  lab_.expect_uninterrupted_result(id, GetParam(), "srun -n2 ./ranks", size);
}

TEST_P(SavedSteps, OutlastASignalToTheWholeJobThatTheirRanksHandle) {
  lab_.write("rank",
             "trap 'echo >>told' TERM; echo $$ >>pids; until test -e go; do sleep 0.05; done 2>/dev/null");
  const std::string id =
      lab_.start_job(GetParam(), "trap : TERM; bridle launch sh rank && bridle launch true");
  ASSERT_TRUE(eventually([&] { return std::ssize(lab_.lines("pids")) == GetParam(); }));
  lab_.must({"signal", "TERM", id});
  ASSERT_TRUE(eventually([&] { return lab_.exists("told") && std::ssize(lab_.read("told")) >= GetParam(); }));
  lab_.write("go", "");
  EXPECT_EQ(lab_.await_end(id)["exit_code"], 0) << lab_.must({"show", id});
}

TEST_P(SavedSteps, AJobVacatesItselfAndIsNotRestoredOverAnEditToItsInput) {
  lab_.write("in", "1\n");
  const std::string id = start("exec 3<in; bridle checkpoint --vacate $BRIDLE_JOB_ID && payload await go");
  ASSERT_TRUE(lab_.comes_to(id, "checkpointed")) << lab_.must({"show", id});
  output_of(lab_.shell("echo mine >>in"));
  EXPECT_THAT(refusal(lab_.bridle({"restore", id})),
              HasSubstr("something other than the job has changed it"));
  EXPECT_EQ(lab_.read("in"), "1\nmine\n");
}

TEST_P(SavedSteps, AScriptKeepsTheNamesOfItsNodesWhereverItIsRestored) {
  const std::string id = start("payload mark ready await go; srun -N1 -n1 -w $BRIDLE_NODE echo ran");
  lab_.await_pid("ready");
  lab_.must({"checkpoint", "--vacate", id});
  lab_.must({"checkpoint", "--vacate", id});
  lab_.must({"restore", id});
  if (GetParam() == 1) {
    lab_.must({"migrate", id});
  }
  lab_.write("go", "");
  EXPECT_EQ(lab_.await_end(id)["exit_code"], 0);
  EXPECT_EQ(lab_.read("out"), "ran\n");
}

INSTANTIATE_TEST_SUITE_P(Nodes, SavedSteps, testing::Values(1, 2), testing::PrintToStringParamName());

TEST(JointStart, IsRefusedIfTheNodesDoNotShareTheDirectoryForImages) {
  const JointLab lab(2);
  // Each virtual node has a /dev/shm of its own.
  const std::string id =
      lab.submit({"--nodes", "2", "--checkpoint-dir", "/dev/shm/images", "--", "touch", "ran"});
  EXPECT_EQ(lab.await_end(id)["reason"], "launch-failed");
  EXPECT_THAT(lab.must({"why", id}), HasSubstr("its nodes do not share /dev/shm/images"));
  EXPECT_FALSE(lab.exists("ran"));
}

}  // namespace
}  // namespace bridle::test
