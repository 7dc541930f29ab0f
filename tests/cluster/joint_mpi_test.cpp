// Real MPI programs, saved in mid-communication and restored on other nodes.
#include "tests/cluster/joint_lab.h"

namespace bridle::test {
namespace {

void move_everywhere(const JointLab& lab, const std::string& id) {
  const Args before = lab.nodes_of(id);
  const Outcome moved = lab.bridle({"migrate", id});
  ASSERT_EQ(moved.status, 0) << moved << lab.must({"show", id});
  EXPECT_THAT(lab.nodes_of(id), testing::Each(testing::Not(testing::AnyOfArray(before))));
}

struct MpiStart {
  std::string library;
  std::string launcher;
  int nodes = 2;
  int slots = 1;
};

class JointMpi : public testing::TestWithParam<MpiStart> {};

TEST_P(JointMpi, GivesTheUninterruptedResultAfterThreeMovesAndAKill) {
  const auto& [library, launcher, nodes, slots] = GetParam();
  JointLab lab(2 * nodes);
  lab.build_ranks(library);
  // Errors apart, since mpirun now and then warns of a harmless race with its own child.
  const std::string id =
      lab.start_job(nodes, launcher + " ./ranks", {"--slots", std::to_string(slots), "--error", "errors"});
  for (int move = 0; move < 3; ++move) {
    ASSERT_TRUE(lab.grows("out")) << lab.must({"show", id}) << lab.shell("tail out errors").out;
    lab.let_pass(0.3);
    ASSERT_NO_FATAL_FAILURE(move_everywhere(lab, id));
  }
  lab.must({"checkpoint", id});
  ASSERT_TRUE(lab.grows("out"));
  lab.must({"kill", "--grace", "0", id});
  lab.must({"restore", id});
  ASSERT_TRUE(lab.comes_to(id, "running")) << lab.must({"show", id});
  EXPECT_EQ(lab.record(id)["restarts"], 4);
  lab.expect_uninterrupted_result(id, nodes * slots, "bridle launch ./ranks");
}

INSTANTIATE_TEST_SUITE_P(
    Ways, JointMpi,
    testing::Values(MpiStart{"openmpi", "bridle launch", 3, 1}, MpiStart{"openmpi", "mpirun.openmpi", 2, 2},
                    MpiStart{"openmpi", "srun -n 2", 2, 1}, MpiStart{"mpich", "bridle launch", 2, 2},
                    MpiStart{"mpich", "mpiexec.mpich", 3, 1}, MpiStart{"mpich", "srun -n 2", 1, 2},
                    MpiStart{"mpich", "mpiexec.mpich", 1, 2}, MpiStart{"openmpi", "mpirun.openmpi", 1, 2}),
    [](const testing::TestParamInfo<MpiStart>& way) {
      return way.param.library + "_" + way.param.launcher.substr(0, way.param.launcher.find_first_of(" .")) +
             "_" + std::to_string(way.param.nodes);
    });

// HPC Challenge checks its own answers, and these lines have their errors.
TEST(JointPrograms, HpcChallengeGivesTheSameAnswersAfterThreeMoves) {
  JointLab lab(4);
  output_of(
      lab.shell("sed 's/^2 .* Ps/1 Ps/' /usr/share/doc/hpcc/examples/_hpccinf.txt "
                ">hpccinf.txt"));
  const auto answers = [&] {
    return output_of(
        lab.shell("grep -E '^(Success|HPL_[A-Za-z]*norm[1I]|PTRANS_residual|MPIFFT_maxErr|"
                  "MPIRandomAccess_(LCG_)?Errors)=' hpccoutf.txt && rm hpccoutf.txt"));
  };
  const std::string id = lab.start_job(2, "mpirun.openmpi hpcc && payload await go");
  for (int move = 0; move < 3; ++move) {
    ASSERT_TRUE(eventually([&] { return !lab.processes_on(lab.nodes_of(id).at(1), "hpcc").empty(); }));
    lab.let_pass(0.5);
    ASSERT_NO_FATAL_FAILURE(move_everywhere(lab, id));
  }
  lab.write("go", "");
  ASSERT_EQ(lab.bridle({"wait", id}, {.timeout = Seconds(600)}).status, 0) << lab.read("out");
  const std::string moved = answers();
  EXPECT_THAT(moved, HasSubstr("Success=1"));
  const std::string alone = lab.submit({"--nodes", "2", "--", "bridle", "launch", "hpcc"});
  ASSERT_EQ(lab.bridle({"wait", alone}, {.timeout = Seconds(600)}).status, 0);
  EXPECT_EQ(moved, answers());
}

}  // namespace
}  // namespace bridle::test
