// Ranks: by `bridle launch`, and by MPI's own launchers.
#include <csignal>

#include "common/util/files.h"
#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

Outcome in_a_job(const Lab& lab, const Args& options, const std::string& script) {
  return lab.bridle(join(join({"shell"}, options), {"--", "sh", "-c", script}), lab.on("node1", kOwner));
}

Args lines_of(const std::string& text) {
  const auto lines = split(text, "\n");
  return {lines.begin(), lines.end()};
}

TEST(Launch, SpreadsRanksOverTheNodesWithTheCallersEnvironment) {
  const Lab lab({.nodes = 3});
  const Args wide{"--nodes", "3", "--slots", "2"};
  const auto ranks = [&](const std::string& options) {
    return lines_of(output_of(
        in_a_job(lab, wide,
                 fmt::format("mkdir -p sub; cd sub; export WORD=hi; bridle launch {} --label -- sh -c "
                             "'echo $BRIDLE_NODE $BRIDLE_RANK $BRIDLE_LOCAL_RANK/$BRIDLE_TASKS "
                             "$OMP_NUM_THREADS $WORD ${{PWD##*/}}'",
                             options))));
  };
  EXPECT_THAT(ranks("--tasks 4"), UnorderedElementsAre("0: node1 0 0/4 1 hi sub", "1: node1 1 1/4 1 hi sub",
                                                       "2: node2 2 0/4 2 hi sub", "3: node3 3 0/4 2 hi sub"));
  EXPECT_THAT(ranks("--tasks 3 --tasks-per-node 2"), testing::Contains(HasSubstr("node2 2 0/3")));
  EXPECT_EQ(ranks("").size(), 6);
  EXPECT_THAT(lab.record("c3")["steps"][0]["nodes"], ElementsAre("node1", "node2", "node3"));
  EXPECT_EQ(lab.record("c3")["leftover_processes"], 0);

  EXPECT_THAT(lines_of(output_of(in_a_job(lab, wide, "echo abc | bridle launch --tasks 2 -l wc -c"))),
              UnorderedElementsAre("0: 4", "1: 0"));
  EXPECT_THAT(refusal(in_a_job(lab, wide, "bridle launch --tasks 7 true")),
              HasSubstr("3 nodes with 2 slots"));
  EXPECT_THAT(refusal(in_a_job(lab, wide, "bridle launch --tasks-per-node 3 true")), HasSubstr("2 slots"));
  EXPECT_THAT(refusal(lab.bridle({"launch", "true"})), HasSubstr("inside a job"));
}

TEST(Launch, KeepsLinesWholeAndBindsEachRankToItsOwnCores) {
  const Lab lab;
  const Args wide{"--nodes", "2", "--slots", "2"};
  EXPECT_EQ(
      output_of(in_a_job(lab, wide, "bridle launch seq 100000 | sort -n | uniq -c | awk '$1 == 4' | wc -l")),
      "100000");
  EXPECT_EQ(output_of(in_a_job(lab, {"--slots", "2"},
                               "bridle launch grep Cpus_allowed_list /proc/self/status | sort -u | wc -l")),
            "2");
}

TEST(Launch, EndsWhenOneRankFailsAndSaysWhich) {
  const Lab lab;
  const Outcome failed = in_a_job(lab, {"--nodes", "2"},
                                  "bridle launch sh -c 'test $BRIDLE_RANK = 0 && exec sleep 600; exit 3'");
  EXPECT_EQ(failed.status, 3);
  EXPECT_THAT(failed.err, HasSubstr("rank 1 on node2 exited with status 3"));
  EXPECT_EQ(lab.record("c1")["steps"][0]["exit_status"], 3);
}

// The second signal is for the launcher alone, and comes after any echo of the first.
TEST(Launch, DoesNotPassOnASignalThatWasForTheWholeJob) {
  const Lab lab({.nodes = 1});
  lab.write("rank.py", R"(import signal
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGUSR2})
print("ready", flush=True)
while signal.sigwait({signal.SIGUSR1, signal.SIGUSR2}) == signal.SIGUSR1:
    print("signalled", flush=True))");
  const std::string id =
      lab.running_job({"-o", "out", "--", "bridle", "launch", "python3", "rank.py"}, lab.on("node1", kOwner));
  ASSERT_TRUE(eventually([&] { return lab.lines("out").size() == 1; }));
  lab.must({"signal", "USR1", id});
  ASSERT_TRUE(eventually([&] { return lab.lines("out").size() > 1; }));
  ASSERT_EQ(kill(lab.record(id)["pid"], SIGUSR2), 0);
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0);
  EXPECT_EQ(lab.read("out"), "ready\nsignalled\n");
}

// The library, as Debian names its programs.
class Mpi : public testing::TestWithParam<std::string> {
 protected:
  Mpi() {
    output_of(lab_.run({"mpicc." + GetParam(), "-o", "ranks", build_directory() / "tests/data/ranks.c"}));
  }

  void expect_every_rank_inside_the_job(const std::string& launcher) const {
    const Args lines =
        lines_of(output_of(in_a_job(lab_, {"--nodes", "3", "--slots", "2"}, launcher + " ./ranks")));
    for (const std::string node : {"node1", "node2", "node3"}) {
      const std::string instance = lab_.lines(lab_.file(node + ".state/instance")).at(0);
      EXPECT_THAT(lines, testing::Contains(AllOf(HasSubstr("6 ranks, sum 15, 2 here"), HasSubstr(instance),
                                                 HasSubstr("/job-")))
                             .Times(2));
    }
  }

  Lab lab_{{.nodes = 3, .wrapper = kOwnNetwork}};
};

TEST_P(Mpi, RunsOnThreeNodesByLaunch) {
  expect_every_rank_inside_the_job("bridle launch");
  const Outcome aborted = in_a_job(lab_, {"--nodes", "2"}, "bridle launch ./ranks abort");
  EXPECT_EQ(aborted.status, 7) << aborted;
  EXPECT_THAT(aborted.err, HasSubstr("rank 1 on node2 called MPI_Abort"));
  EXPECT_THAT(in_a_job(lab_, {"--nodes", "2"}, "bridle launch ./ranks leave").err,
              HasSubstr("rank 1 on node2 exited without calling MPI_Finalize"));
}

TEST_P(Mpi, RunsOnThreeNodesByItsOwnLauncherWithNoFlags) {
  // The host's name may stand for an address outside the lab's network.
  expect_every_rank_inside_the_job("HYDRA_IFACE=eth0 mpiexec." + GetParam());
  EXPECT_THAT(lines_of(output_of(in_a_job(lab_, {"--slots", "2"}, "mpiexec." + GetParam() + " ./ranks"))),
              testing::Contains(HasSubstr("2 ranks, sum 1, 2 here")).Times(2));
}

INSTANTIATE_TEST_SUITE_P(Libraries, Mpi, testing::Values("openmpi", "mpich"),
                         [](const testing::TestParamInfo<std::string>& library) { return library.param; });

}  // namespace
}  // namespace bridle::test
