// Jobs on several nodes that save themselves.
#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

using testing::Contains;

const Args kWide{"--nodes", "2", "--checkpoint", "signal", "--grace", "1m", "--output", "out"};

// It notes each run and each signal in a file of its rank's. The second rank is slow to save.
constexpr std::string_view kSaver = R"(
import ctypes, os, signal, sys, time
rank = os.environ.get("BRIDLE_RANK", os.environ["BRIDLE_NODE_RANK"])
def note(word):
    with open("rank" + rank, "a") as file:
        print(word, file=file)
def vacate(*_):
    time.sleep(0.3 * int(rank))
    note("vacated")
    sys.exit(1 if os.path.exists("fail" + rank) else 159)
def save(*_):
    note("saved")
    ctypes.CDLL(sys.argv[1]).bridle_checkpoint_done()
signal.signal(signal.SIGTSTP, vacate); signal.signal(signal.SIGUSR2, save)
note("run" + os.environ["BRIDLE_RESTARTS"])
while not os.path.exists("go"):
    time.sleep(0.05)
)";

class SpreadSaves : public testing::Test {
 protected:
  std::string start(const Args& options, const std::string& launcher = "bridle launch") const {
    lab_.write("saver.py", kSaver);
    std::string id = lab_.running_job(
        join(join(kWide, options), {"--", "sh", "-c", launcher + " python3 saver.py $0; exit $?",
                                    build_directory() / "lib/libbridle.so"}));
    EXPECT_TRUE(both_note("run0"));
    return id;
  }

  [[nodiscard]] bool both_note(const std::string& word) const {
    return eventually(
        [&] { return lab_.shell(fmt::format("grep -x {0} rank0 && grep -x {0} rank1", word)).status == 0; });
  }

  void expect_to_finish(const std::string& id, const Args& notes) const {
    lab_.write("go", "");
    EXPECT_EQ(lab_.await_end(id)["exit_code"], 0);
    EXPECT_EQ(lab_.lines("rank0"), notes);
    EXPECT_EQ(lab_.lines("rank1"), notes);
    EXPECT_EQ(lab_.read("out"), "");
  }

  Lab lab_{{.nodes = 3}};
};

TEST_F(SpreadSaves, EveryRankIsSignalledOnceAndTheJobKeepsItsUsage) {
  const std::string id = start({});
  lab_.must({"checkpoint", id});
  ASSERT_TRUE(both_note("saved"));
  EXPECT_TRUE(eventually([&] { return lab_.record(id)["checkpoint"]["generation"] == 1; }));
  const Json saved = lab_.json({"checkpoint", "--vacate", id});
  EXPECT_EQ(saved["state"], "checkpointed");
  EXPECT_EQ(saved["checkpoint"]["generation"], 2);

  lab_.crash("controller");
  lab_.start("controller");
  lab_.must({"restore", id});
  expect_to_finish(id, {"run0", "saved", "vacated", "run1"});
  const Json ended = lab_.record(id);
  EXPECT_EQ(ended["restarts"], 1);
  EXPECT_GT(ended["cpu_seconds"], saved["cpu_seconds"]);
  EXPECT_GT(ended["wall_seconds"], saved["wall_seconds"]);
}

TEST_F(SpreadSaves, ADrainOfItsSecondNodeMovesIt) {
  const std::string id = start({});
  const std::string drained = lab_.record(id)["nodes"][1];
  lab_.must({"drain", "--node", drained, "--in", "0"});
  ASSERT_TRUE(both_note("run1"));
  EXPECT_THAT(lab_.record(id)["nodes"], testing::Not(Contains(drained)));
  expect_to_finish(id, {"run0", "vacated", "run1"});
}

TEST_F(SpreadSaves, ItMakesWayForAHigherClassAndComesBack) {
  const std::string id = start({"--class", "standby", "--slots", "2"}, "bridle launch --tasks 2");
  EXPECT_EQ(lab_.await_end(lab_.submit({"--nodes", "3", "--slots", "2", "--", "true"}))["exit_code"], 0);
  expect_to_finish(id, {"run0", "vacated", "run1"});
}

TEST_F(SpreadSaves, ItIsSavedAtItsTimeLimitWhileTheControllerIsAway) {
  const std::string id = start({"--each-node", "--wall-time", "1h", "--on-limit", "checkpoint"}, "");
  lab_.must({"set", id, "--wall-time", fmt::format("{}s", lab_.record(id)["wall_seconds"].get<int>() + 5)});
  lab_.stop("controller");
  ASSERT_TRUE(both_note("vacated"));
  lab_.write("go", "");
  lab_.start("controller");
  expect_to_finish(id, {"run0", "vacated", "run1"});
}

TEST_F(SpreadSaves, ItGoesOnFromItsLastSaveWhenItsFirstNodeDies) {
  const std::string id = start({"--checkpoint-every", "2s"});
  ASSERT_TRUE(eventually([&] { return lab_.record(id)["checkpoint"]["generation"].is_number(); }));
  const std::string dead = lab_.record(id)["nodes"][0];
  const RunOptions other = lab_.on(dead == "node3" ? "node1" : "node3");
  lab_.crash(dead);
  ASSERT_TRUE(eventually([&] {
    return lab_.bridle({"drain", "--node", dead, "--dead"}, other).status == 0;
  }));
  ASSERT_TRUE(both_note("run1"));
  lab_.start(dead);
  lab_.write("go", "");
  EXPECT_EQ(lab_.await_end(id)["exit_code"], 0);
}

TEST_F(SpreadSaves, OneRankThatFailsToSaveSpoilsTheGeneration) {
  lab_.write("fail1", "");
  for (const std::string launcher : {"bridle launch", ""}) {
    output_of(lab_.shell("rm -f rank?"));
    const std::string id = start(launcher.empty() ? Args{"--each-node"} : Args(), launcher);
    EXPECT_THAT(refusal(lab_.bridle({"checkpoint", "--vacate", id})), HasSubstr("sav"));
    const Json ended = lab_.await_end(id);
    EXPECT_EQ(ended["exit_code"], 1);
    EXPECT_EQ(ended["checkpoint"]["generation"], nullptr);
  }
}

TEST_F(SpreadSaves, OneThatCannotSaveItselfRunsOn) {
  const std::string id = lab_.running_job(join(kWide, {"--", "bridle", "launch", "payload", "await", "go"}));
  EXPECT_THAT(refusal(lab_.bridle({"checkpoint", "--vacate", id})),
              HasSubstr("none of its processes handles SIGTSTP"));
  lab_.write("go", "");
  EXPECT_EQ(lab_.await_end(id)["exit_code"], 0);
}

TEST(SpreadSavesAtALimit, OneWhoseTimeRunsOutAsItSavesItselfGetsMore) {
  const Lab lab({.nodes = 4});
  lab.write("job", R"(test -e go && exec sleep 0.2
trap 'payload await go; exit 159' TSTP
echo $$ >pid
while :; do sleep 0.05; done)");
  const std::string id =
      lab.submit(join(kWide, {"--wall-time", "3s", "--on-limit", "checkpoint", "--", "sh", "job"}));
  lab.await_pid("pid");
  const Process move = lab.background({"bridle", "migrate", id});
  ASSERT_TRUE(eventually([&] { return lab.record(id)["wall_seconds"] > 3; }));
  lab.write("go", "");
  EXPECT_EQ(lab.await_end(id)["exit_code"], 0) << lab.must({"show", id});
}

TEST(SpreadSavesUnderACeiling, ItIsRequeuedAtEachLimitUntilItHasUsedTheSitesTime) {
  const Lab lab({.settings = {{"nodes", "[[limits]]\nwall_time = '3s'\n"}}});
  const std::string id =
      lab.submit(join(kWide, {"--wall-time", "2s", "--on-limit", "checkpoint", "--", "sh", "-c",
                              "trap 'exit 159' TSTP; echo $BRIDLE_RESTARTS; while :; do sleep 0.05; done"}));
  EXPECT_TRUE(lab.explains(id, "all of the site's ceiling"));
  EXPECT_TRUE(lab.comes_to(id, "checkpointed"));
  EXPECT_EQ(lab.read("out"), "0\n1\n");
}

class MpiSaves : public testing::TestWithParam<std::tuple<std::string, bool>> {};

TEST_P(MpiSaves, GiveTheUninterruptedResultAfterThreeMoves) {
  const auto& [library, by_launch] = GetParam();
  const Lab lab({.nodes = 3, .wrapper = kOwnNetwork});
  output_of(lab.run({"mpicc." + library, "-o", "ranks", build_directory() / "tests/data/saving_ranks.c"}));
  lab.write("out", "", 0666);
  const Args job = join(kWide, {"--", "env", "HYDRA_IFACE=eth0", "sh", "-c",
                                (by_launch ? "bridle launch" : "mpiexec." + library) + " ./ranks"});
  const auto count = [&](const std::string& word) { return lab.shell("grep -c '^" + word + "' out").out; };

  const std::string id = lab.submit(job, lab.on("node1", kOwner));
  for (const std::string runs : {"1\n", "2\n", "3\n"}) {
    ASSERT_TRUE(eventually([&] { return count("from step") == runs; })) << lab.read("out");
    lab.must({"undrain", "--node", "node1"});
    lab.must({"undrain", "--node", "node2"});
    lab.must({"undrain", "--node", "node3"});
    lab.must({"drain", "--node", lab.record(id)["nodes"][runs == "2\n" ? 0 : 1], "--in", "0"});
  }
  ASSERT_TRUE(eventually([&] { return count("from step") == "4\n"; })) << lab.read("out");
  lab.write("go", "");
  ASSERT_EQ(lab.await_end(id)["exit_code"], 0) << lab.read("out");
  EXPECT_EQ(count("from step 0"), "1\n");
  const std::string result = output_of(lab.shell("grep ^result out && rm state.*"));

  ASSERT_EQ(lab.await_end(lab.submit(job, lab.on("node1", kOwner)))["exit_code"], 0);
  EXPECT_EQ(output_of(lab.shell("grep ^result out")), result);
}

INSTANTIATE_TEST_SUITE_P(Libraries, MpiSaves,
                         testing::Combine(testing::Values("openmpi", "mpich"), testing::Bool()),
                         [](const testing::TestParamInfo<MpiSaves::ParamType>& info) {
                           return std::get<0>(info.param) +
                                  (std::get<1>(info.param) ? "_launch" : "_mpiexec");
                         });

}  // namespace
}  // namespace bridle::test
