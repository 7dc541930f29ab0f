// What stops and continues a job that CRIU saves on several nodes, and what goes wrong meanwhile.
#include <csignal>

#include "tests/cluster/joint_lab.h"

namespace bridle::test {
namespace {

using testing::Contains;
using testing::Not;

constexpr const char* kRanks = "bridle launch ./ranks";

class JointSaves : public testing::Test {
 protected:
  JointSaves() { lab_.build_ranks("openmpi"); }

  void start(const Args& options = {}) {
    id_ = lab_.start_job(2, kRanks, options);
    ASSERT_TRUE(lab_.grows("out")) << lab_.must({"show", id_});
  }
  [[nodiscard]] bool is_restored(int times) const {
    return eventually([&] {
      const Json record = lab_.record(id_);
      return record["restarts"] >= times && record["state"] == "running";
    });
  }
  void expect_its_result() const { lab_.expect_uninterrupted_result(id_, 2, kRanks); }

  JointLab lab_{3, {{"controller", "[nodes]\nsilence = \"3s\"\n"}}};
  std::string id_;
};

TEST_F(JointSaves, ItIsSavedPeriodicallyAndGoesOnWithASpareWhenANodeDiesForGood) {
  // Commands go to node1.
  lab_.must({"drain"});
  ASSERT_TRUE(lab_.node_comes_to("node1", "draining"));
  start({"--checkpoint-every", "1s"});
  lab_.must({"undrain"});
  ASSERT_TRUE(eventually([&] { return lab_.generation_of(id_) >= 2; })) << lab_.must({"show", id_});
  EXPECT_LE(std::stoi(lab_.shell("ls -d ../lab/checkpoints/bridle-0/*.1/[0-9]* | wc -l").out), 2);
  lab_.let_pass(1);
  const Args before = lab_.nodes_of(id_);
  lab_.destroy(before.at(0));
  ASSERT_TRUE(lab_.node_comes_to(before.at(0), "down"));
  lab_.must({"drain", "--node", before.at(0), "--dead"});
  ASSERT_TRUE(is_restored(1)) << lab_.must({"show", id_});
  EXPECT_THAT(lab_.nodes_of(id_), ElementsAre("node1", before.at(1)));
  expect_its_result();
}

TEST_F(JointSaves, ItRunsOnWhileASaveWaitsForANodeWhoseAgentIsAway) {
  start({"--not-node", "node1"});
  lab_.configure("controller", "[nodes]\nsilence = \"10m\"\n");
  lab_.stop("controller");
  lab_.start("controller");
  const Args nodes = lab_.nodes_of(id_);
  ASSERT_TRUE(lab_.node_comes_to(nodes.at(0), "up") && lab_.node_comes_to(nodes.at(1), "up"));
  lab_.crash(nodes.at(1));
  Process asking = lab_.background({"bridle", "checkpoint", id_});
  const std::string reached =
      fmt::format("cat {}/checkpoints/desk-*/reached", lab_.file(nodes.at(0) + ".state"));
  ASSERT_TRUE(eventually([&] { return !lab_.shell(reached).out.empty(); }));
  EXPECT_TRUE(lab_.grows("out"));
  EXPECT_THAT(lab_.shell(reached).out, HasSubstr("ready"));
  lab_.start(nodes.at(1));
  EXPECT_EQ(asking.wait().status, 0);
  expect_its_result();
}

TEST_F(JointSaves, ADrainAShutdownAndAHigherClassEachMoveIt) {
  start({"--class", "standby", "--not-node", "node1"});
  EXPECT_EQ(lab_.await_end(lab_.submit({"--nodes", "3", "--slots", "2", "--", "true"}))["exit_code"], 0);
  ASSERT_TRUE(is_restored(1)) << lab_.must({"show", id_});

  lab_.must({"drain", "--node", "node3", "--in", "0"});
  ASSERT_TRUE(lab_.comes_to(id_, "checkpointed"));
  lab_.must({"undrain", "--node", "node3"});
  ASSERT_TRUE(is_restored(2)) << lab_.must({"show", id_});

  const pid_t agent = lab_.await_pid(lab_.file("node2.pid"));
  lab_.signal("node2", SIGPWR);
  ASSERT_TRUE(eventually([&] { return !is_alive(agent); }));
  lab_.start("node2");
  ASSERT_TRUE(is_restored(3)) << lab_.must({"show", id_});
  EXPECT_EQ(lab_.generation_of(id_), 3);
  expect_its_result();
}

TEST_F(JointSaves, AtItsTimeLimitItWaitsFrozenForTheControllerAndIsThenRequeued) {
  start({"--wall-time", "1h", "--on-limit", "checkpoint"});
  const std::string node = lab_.nodes_of(id_).at(0);
  lab_.must({"set", id_, "--wall-time", fmt::format("{}s", lab_.record(id_)["wall_seconds"].get<int>() + 6)});
  lab_.stop("controller");
  ASSERT_TRUE(eventually([&] { return lab_.json({"show", "1"}, lab_.on(node))["state"] == "suspended"; }));
  lab_.start("controller");
  ASSERT_TRUE(is_restored(1)) << lab_.must({"show", id_});
  EXPECT_THAT(events_with_rule(lab_.record(id_), "wall-time"), Not(IsEmpty()));
  expect_its_result();
}

TEST_F(JointSaves, ItIsRestoredByHandAfterAnUpgradeOfBridle) {
  start();
  lab_.must({"suspend", id_});
  const Json saved = lab_.json({"checkpoint", "--vacate", id_});
  EXPECT_EQ(saved["state"], "checkpointed");
  output_of(lab_.shell(
      "cd ../bin; for name in bridle bridle-step; do cp $name new; echo >>new; mv new $name; done"));
  lab_.must({"restore", id_});
  ASSERT_TRUE(is_restored(1)) << lab_.must({"show", id_});
  EXPECT_GE(lab_.record(id_)["wall_seconds"], saved["wall_seconds"]);

  const Args before = lab_.nodes_of(id_);
  EXPECT_THAT(refusal(lab_.bridle({"migrate", id_, "--to", "node1"})), HasSubstr("must name 2"));
  lab_.must({"migrate", id_});
  EXPECT_THAT(lab_.nodes_of(id_), Contains(testing::AnyOfArray(before)).Times(1));
  lab_.must({"migrate", id_, "--to", before.at(0) + "," + before.at(1)});
  EXPECT_THAT(lab_.nodes_of(id_), testing::UnorderedElementsAreArray(before));
  expect_its_result();
}

TEST_F(JointSaves, ANodeThatCannotSaveLeavesTheJobRunningAndItsLastImageWhole) {
  // The tunnel driver stands in for an adapter's.
  output_of(lab_.shell("mkdir infiniband; mknod infiniband/uverbs0 c 10 200"));
  id_ =
      lab_.start_job(2,
                     "bridle rsh ${BRIDLE_NODES#*,} 'payload await open; exec 3<infiniband/uverbs0; payload "
                     "mark opened await go' & bridle launch ./ranks; wait");
  ASSERT_TRUE(lab_.grows("out"));
  lab_.must({"checkpoint", id_});
  lab_.write("open", "");
  lab_.await_pid("opened");
  for (const Args& request :
       {Args{"checkpoint", id_}, Args{"checkpoint", "--vacate", id_}, Args{"migrate", id_}}) {
    EXPECT_THAT(refusal(lab_.bridle(request)),
                AllOf(HasSubstr("on " + lab_.nodes_of(id_).at(1)), HasSubstr("the RDMA device")));
    ASSERT_TRUE(lab_.grows("out"));
  }
  EXPECT_EQ(lab_.generation_of(id_), 1);
  lab_.must({"kill", id_});
  lab_.must({"restore", id_});
  ASSERT_TRUE(is_restored(1)) << lab_.must({"show", id_});
  expect_its_result();
}

class JointFaults : public JointSaves, public testing::WithParamInterface<std::string> {
 protected:
  void strike() {
    const std::string node = fmt::format("node{}", 2 + lab_.random() % 2);
    if (GetParam() == "criu" || GetParam() == "operation") {
      // It may have finished before it is seen.
      std::ignore = eventually(
          [&] {
            const auto pids = lab_.processes_on(node, GetParam() == "criu" ? "swrk" : "bridle-checkpoint");
            lab_.let_pass(pids.empty() ? 0 : 0.2);
            return !pids.empty() && kill(pids.front(), SIGKILL) == 0;
          },
          Seconds(2));
      return;
    }
    const std::string victim = GetParam() == "agent" ? node : GetParam();
    lab_.let_pass(0.8);
    lab_.crash(victim);
    lab_.start(victim);
  }
};

TEST_P(JointFaults, NeitherLoseNorDoubleTheJob) {
  start({"--not-node", "node1"});
  lab_.must({"checkpoint", id_});
  for (int round = 0; round < (GTEST_FLAG_GET(random_seed) == 0 ? 2 : 10); ++round) {
    for (const Args& request :
         {Args{"checkpoint", id_}, Args{"checkpoint", "--vacate", id_}, Args{"restore", id_}}) {
      Process asking = lab_.background(join({"bridle"}, request));
      strike();
      asking.wait();
      ASSERT_TRUE(eventually([&] {
        const Json record = lab_.record(id_);
        return record["state"] == "running" ||
               (request.at(1) == "--vacate" && record["state"] == "checkpointed");
      })) << lab_.must({"show", id_});
    }
    ASSERT_TRUE(lab_.grows("out")) << lab_.must({"show", id_});
  }
  expect_its_result();
}

INSTANTIATE_TEST_SUITE_P(Victims, JointFaults,
                         testing::Values("agent", "controller", "broker", "criu", "operation"),
                         [](const testing::TestParamInfo<std::string>& victim) { return victim.param; });

}  // namespace
}  // namespace bridle::test
