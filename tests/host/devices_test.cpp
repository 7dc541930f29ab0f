// Ordinary device nodes stand in for GPUs and instruments.

#include "tests/host/callers.h"

namespace bridle::test {
namespace {

class Devices : public testing::Test {
 protected:
  static constexpr const char* kSite = R"(
    [access]
    devices = [61001]
    [devices]
    gpus = ["/dev/zero", "/dev/full"]
    managed = ["/dev/random"]
  )";

  // Prints the devices that it can open, and the GPUs that CUDA would use.
  void SetUp() override {
    agent_.write("probe", R"(for name in null zero full random; do
        (true </dev/$name) 2>/dev/null && printf '%s ' $name
      done
      echo "cuda=${CUDA_VISIBLE_DEVICES-unset}")");
  }

  std::string probe(const Args& options, uid_t user = kOwner) const {
    return output_of(agent_.bridle(join(join({"run"}, options), {"sh", "probe"}), by_user(user)));
  }

  const RunOptions owner_ = by_user(kOwner);
  Agent agent_{{.settings = kSite}};
};

TEST_F(Devices, AJobOpensOnlyThoseThatItWasGiven) {
  EXPECT_EQ(probe({}), "null cuda=");
  EXPECT_EQ(probe({"--device", "/dev/random"}), "null random cuda=");
  EXPECT_EQ(probe({"--device", "/dev/full"}), "null full cuda=0");
  EXPECT_EQ(probe({"--gpus", "2", "--env", "CUDA_VISIBLE_DEVICES=7"}), "null zero full cuda=0,1");

  agent_.await_end(agent_.detach({"--gpus", "1", "--output", "probed", "sh", "probe"}, owner_));
  EXPECT_EQ(agent_.read("probed"), "null zero cuda=0\n");
  EXPECT_THAT(agent_.bridle({"run", "--detach", "--input", "/dev/zero", "true"}, owner_),
              IsRefusedFor("not permitted"));
}

TEST_F(Devices, NeedAGrantUnlessTheSiteGivesThemByDefault) {
  const RunOptions stranger = by_user(kStranger);
  EXPECT_THAT(agent_.bridle({"run", "--gpus", "1", "true"}, stranger),
              IsRefusedFor("may use --gpus or --device"));
  EXPECT_THAT(agent_.bridle({"run", "--device", "/dev/random", "true"}, stranger),
              IsRefusedFor("may use --gpus or --device"));
  EXPECT_THAT(agent_.bridle({"run", "--device", "/dev/null", "true"}, owner_),
              IsRefusedFor("not among the devices"));
  EXPECT_THAT(agent_.bridle({"run", "--gpus", "3", "true"}, owner_), IsRefusedFor("more than the 2"));

  agent_.reload(std::string(kSite) + "[defaults]\ndevice = \"/dev/random\"\n");
  EXPECT_EQ(probe({}, kStranger), "null random cuda=");
}

TEST_F(Devices, AGpuHasOneJobAtATimeAcrossARestart) {
  const std::string first = agent_.detach({"--gpus", "1", "payload", "await", "go"}, owner_);
  agent_.restart();
  EXPECT_EQ(probe({"--gpus", "1"}), "null full cuda=0");
  EXPECT_THAT(agent_.bridle({"run", "--device", "/dev/zero", "true"}, owner_), IsRefusedFor("GPU"));

  agent_.reload(std::string(kSite) + "[node]\nwhen_full = \"wait\"\n");
  const std::string second = agent_.detach({"--gpus", "2", "--output", "probed", "sh", "probe"}, owner_);
  EXPECT_EQ(agent_.record(second)["state"], "queued");
  agent_.write("go", "");
  agent_.await_end(second);
  EXPECT_EQ(agent_.read("probed"), "null zero full cuda=0,1\n");
}

TEST_F(Devices, ANestedJobChoosesAmongItsParents) {
  EXPECT_EQ(probe({"--gpus", "1", "bridle", "run"}), "null zero cuda=0");
  EXPECT_EQ(probe({"--gpus", "2", "bridle", "run", "--device", "/dev/full"}), "null full cuda=0");
  EXPECT_THAT(agent_.bridle({"run", "bridle", "run", "--device", "/dev/random", "true"}, owner_),
              IsRefusedFor("not among the devices"));
}

TEST_F(Devices, AnAdoptedProcessLosesThoseThatItsJobLacksEvenWhileTheAgentIsDown) {
  const Args login = {"sh", "-c", "sh probe; payload await go; sh probe"};
  Process alone = agent_.background(login, owner_);
  Process joining = agent_.background(login, owner_);
  alone.await_output("cuda");
  joining.await_output("cuda");
  const std::string id = agent_.detach({"--gpus", "1", "payload", "hold"}, owner_);
  output_of(agent_.bridle({"adopt", std::to_string(alone.pid()), "--device", "/dev/random"}, owner_));
  output_of(agent_.bridle({"adopt", std::to_string(joining.pid()), "--into", id}, owner_));

  agent_.crash();
  agent_.write("go", "");
  EXPECT_EQ(alone.wait().out, "null zero full random cuda=unset\nnull random cuda=unset\n");
  EXPECT_EQ(joining.wait().out, "null zero full random cuda=unset\nnull zero cuda=unset\n");
}

}  // namespace
}  // namespace bridle::test
