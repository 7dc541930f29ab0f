// GPUs that are device nodes of the tests' own, with a stand-in for NVML.
#include <sys/stat.h>

#include "tests/host/guard_fixture.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class ClosedGpu : public testing::Test {
 protected:
  void SetUp() override {
    agent_.write(agent_.config(),
                 fmt::format("[access]\ndevices = [61001]\n[devices]\ngpus = '{}'\n", agent_.path("gpu")));
  }

  void make_node() const { output_of(agent_.shell("mknod -m 666 gpu c 1 7")); }
  [[nodiscard]] bool opens(uid_t user, const Args& through = {}) const {
    return agent_.run(join(through, {"sh", "-c", "true <gpu"}), by_user(user)).status == 0;
  }

  Agent agent_{{.start = false}};
};

TEST_F(ClosedGpu, OpensOnlyInTheJobThatHoldsItAndIsPutBackAtTheEnd) {
  make_node();
  agent_.start();
  EXPECT_FALSE(opens(kOwner));
  EXPECT_TRUE(opens(kOwner, {"bridle", "run", "--gpus", "1"}));
  EXPECT_TRUE(eventually([&] { return !opens(kOwner); }));
  const std::string id = idle_job(agent_, {"--gpus", "1"}, by_user(kOwner));
  agent_.crash();
  EXPECT_FALSE(opens(kStranger));
  agent_.start();
  EXPECT_FALSE(opens(kOwner, {"bridle", "run"}));

  must_do(agent_, {"kill", id});
  output_of(agent_.shell("chmod 666 gpu"));
  EXPECT_TRUE(eventually([&] { return output_of(agent_.shell("stat -c %a:%u gpu")) == "600:0"; }));
  EXPECT_EQ(agent_.stop(), 0);
  EXPECT_EQ(output_of(agent_.shell("stat -c %a:%u gpu")), "666:0");
}

TEST_F(ClosedGpu, IsNotKeptPastItsJobButEarlierWorkMayFinish) {
  make_node();
  const Process earlier =
      agent_.background({"sh", "-c", "exec payload mark earlier hold <gpu"}, by_user(kStranger));
  agent_.await_pid("earlier");
  agent_.start();
  const std::string id = idle_job(agent_, {"--gpus", "1"}, by_user(kOwner));
  Process squatter = agent_.background({"sh", "-c", "exec payload mark squatter hold <gpu"}, by_user(kOwner));
  agent_.await_pid("squatter");
  must_do(agent_, {"kill", id});
  EXPECT_EQ(squatter.wait().signal, SIGKILL);
  EXPECT_THAT(await_event(agent_, "gpus", "kill")["message"], HasSubstr("gpu open"));
  EXPECT_TRUE(earlier.running());
}

TEST_F(ClosedGpu, KeepsJobsWaitingUntilItsNodeIsMade) {
  agent_.start();
  const std::string id = agent_.detach({"sh", "-c", "true <gpu"});
  EXPECT_THAT(agent_.bridle({"why", id}).out, HasSubstr("is no device node yet"));
  make_node();
  const Json record = agent_.await_end(id);
  EXPECT_EQ(record["reason"], "exited");
  EXPECT_NE(record["exit_code"], 0);
  EXPECT_FALSE(opens(kStranger));
}

class TwoGpus : public testing::Test {
 protected:
  void start(const std::string& more) {
    // No driver has these numbers, so the agent finds nobody else's process that holds them.
    output_of(agent_.shell("mknod -m 666 gpu0 c 60 2; mknod -m 666 gpu1 c 60 3"));
    agent_.write(agent_.config(),
                 fmt::format("[access]\ndevices = [61001]\n[devices]\ngpus = ['{}', '{}']\n{}",
                             agent_.path("gpu0"), agent_.path("gpu1"), more));
    agent_.start();
  }

  Agent agent_{{.start = false}};
};

TEST_F(TwoGpus, CountTowardsCeilingsAndTotalsWhenTheyAreNamed) {
  start("[[limits]]\nusers = [61001]\ntotal_gpus = 1\n[[limits]]\nusers = [0]\ngpus = 0\n");
  const Args first{"run", "--device", agent_.path("gpu0")};
  must_do(agent_, join(first, {"true"}), by_user(kOwner));
  EXPECT_THAT(agent_.bridle(join(first, {"--device", agent_.path("gpu1"), "true"}), by_user(kOwner)),
              IsRefusedFor("names 2 GPUs"));
  EXPECT_THAT(agent_.bridle(join(first, {"true"})), IsRefusedFor("names 1 GPU"));
}

TEST_F(TwoGpus, AJobThatRunsAgainTakesWhicheverIsFree) {
  start("");
  const std::string id = agent_.detach({"--gpus", "1", "true"});
  agent_.await_end(id);
  idle_job(agent_, {"--gpus", "1"});
  must_do(agent_, {"requeue", id});
  EXPECT_EQ(agent_.await_end(id)["limits"]["devices"], Json::array({agent_.path("gpu1")}));
}

TEST_F(TwoGpus, MustNotBeOneUnderTwoNames) {
  start("");
  output_of(agent_.shell("ln -sf gpu0 gpu1"));
  EXPECT_THAT(agent_.run({"bridled", "--check", "--config", agent_.config()}).err,
              HasSubstr("is the same device as"));
}

// The agent has a /dev and a /proc/driver of its own. No driver has the major number 60.
class Nvml : public testing::Test {
 protected:
  void start(const std::string& more = "") {
    agent_.write(agent_.config(), "[devices]\ngpus = 'auto'\n" + more);
    agent_.options().env = {{"LD_LIBRARY_PATH", build_directory() / "tests/bin"},
                            {"NVML_STATE", agent_.path("state")}};
    agent_.options().wrapper = {"unshare", "--mount", "sh", "-ec", R"(
      mount -t tmpfs dev /dev; mount -t tmpfs driver /proc/driver; cd /dev; mkdir nvidia-caps /proc/driver/nvidia-caps
      mknod -m 666 null c 1 3; mknod -m 666 urandom c 1 9; mknod -m 666 nvidia0 c 60 0; mknod -m 666 nvidia1 c 60 1
      for minor in 12 13 21 22; do mknod -m 444 nvidia-caps/nvidia-cap$minor c 60 $minor; done
      printf 'gpu1/gi%s/access %s\n' 1 12 1/ci0 13 2 21 2/ci0 22 >/proc/driver/nvidia-caps/mig-minors
      cd /; exec "$@")", "-"};
    agent_.start();
  }

  void set_figures(const std::string& figures) const {
    output_of(agent_.shell(fmt::format("echo {} >new; mv new state", figures)));
  }

  // The nodes that the filter lets a job at.
  [[nodiscard]] std::string probe(const Args& options) const {
    return output_of(agent_.run(
        join(join({"nsenter", "--mount", "--target", std::to_string(agent_.pid()), "bridle", "run"}, options),
             {"sh", "-c", R"(cd /dev; for node in nvidia? nvidia-caps/*; do
           cat $node 2>&1 | grep -q 'not permitted' || printf '%s ' ${node#*/nvidia-}
         done; echo cuda=$CUDA_VISIBLE_DEVICES)"})));
  }

  Agent agent_{{.start = false}};
};

TEST_F(Nvml, FindsWholeGpusAndMigInstances) {
  set_figures("0 0 0");
  start();
  EXPECT_THAT(agent_.bridle({"doctor"}).out, HasSubstr("3 GPUs, 2 of them MIG instances"));
  EXPECT_EQ(probe({}), "cuda=");
  EXPECT_EQ(probe({"--gpus", "1"}), "nvidia0 cuda=0");
  idle_job(agent_, {"--gpus", "2"});
  EXPECT_EQ(probe({"--gpus", "1"}), "nvidia1 cap21 cap22 cuda=MIG-2");
}

TEST_F(Nvml, ABrokenDriverKeepsJobsOffTheNode) {
  start();
  EXPECT_THAT(agent_.bridle({"run", "true"}), IsRefusedFor("GPU is lost"));
  set_figures("0 0 0");
  agent_.reload("[devices]\ngpus = 'auto'\n");
  EXPECT_TRUE(eventually([&] { return agent_.bridle({"run", "--gpus", "3", "true"}).status == 0; }));
}

TEST_F(Nvml, MeasuresAJobsGpus) {
  set_figures("80 900 5000000");
  start();
  const std::string id = agent_.detach({"--gpus", "1", "payload", "await", "go"});
  ASSERT_TRUE(eventually([&] { return agent_.record(id)["gpu_memory_bytes"] == 900 << 20; }));
  EXPECT_THAT(agent_.bridle({"top", "--once"}).out, AllOf(HasSubstr("GPUS"), HasSubstr("80% 900M")));
  set_figures("80 300 12200000");
  ASSERT_TRUE(eventually([&] { return agent_.record(id)["gpu_memory_bytes"] == 300 << 20; }));

  const std::string instance = idle_job(agent_, {"--gpus", "1"});
  ASSERT_TRUE(eventually([&] { return agent_.record(instance)["gpu_memory_bytes"] == 1 << 20; }));
  EXPECT_EQ(agent_.record(instance)["gpu_utilization"], nullptr);
  EXPECT_EQ(agent_.record(instance)["gpu_energy_joules"], nullptr);

  agent_.write("go", "");
  const Json record = agent_.await_end(id);
  EXPECT_NEAR(record["gpu_utilization"], 0.8, 0.001);
  EXPECT_EQ(record["peak_gpu_memory_bytes"], 900 << 20);
  EXPECT_EQ(record["gpu_energy_joules"], 7200);
  EXPECT_THAT(agent_.bridle({"show", id}).out, HasSubstr("80% busy; memory 300M (peak 900M); energy 2.0 Wh"));
}

TEST_F(Nvml, AJobThatWaitsOnItsGpuIsNotIdle) {
  set_figures("95 900 0");
  start(fmt::format("[idle]\nafter = {}\ncpu_per_slot = 0.05\n", span_of(3000)));
  const std::string busy = idle_job(agent_, {"--gpus", "1"});
  const std::string unknown = idle_job(agent_, {"--gpus", "1"});
  EXPECT_TRUE(comes_to(agent_, idle_job(agent_), "suspended"));
  EXPECT_EQ(state_of(agent_, busy), "running");
  set_figures("0 900 0");
  EXPECT_TRUE(comes_to(agent_, busy, "suspended"));
  EXPECT_EQ(state_of(agent_, unknown), "running");
}

}  // namespace
}  // namespace bridle::test
