#include <fmt/format.h>

#include "common/util/files.h"
#include "tests/host/callers.h"
#include "tests/support/checked.h"

namespace bridle::test {
namespace {

constexpr const char* kV1Freezer = "/sys/fs/cgroup/freezer";

// Keeps a process where SIGKILL cannot reach it, for as long as this lives. In the VM the process writes to
// a frozen file system; elsewhere it is in a v1 freezer beneath the test's own.
class KernelTrap {
 public:
  static bool can_be_set() { return in_vm() || std::filesystem::exists(kV1Freezer); }
  // The command to trap.
  static Args victim() {
    return {"payload", "mark", "victim", "await", "go", "mark", in_vm() ? "/scratch/stuck" : "free", "hold"};
  }

  KernelTrap(const Sandbox& box, pid_t pid) {
    if (in_vm()) {
      output_of(box.run({"fsfreeze", "--freeze", "/scratch"}));
      box.write("go", "");
    } else {
      const std::string own = output_of(box.shell("sed -n 's/.*:freezer://p' /proc/self/cgroup"));
      freezer_ = fmt::format("{}{}/stuck-test-{}", kV1Freezer, own, getpid());
      std::filesystem::create_directory(freezer_);
      checked(write_control(freezer_ + "/cgroup.procs", std::to_string(pid)));
      checked(write_control(freezer_ + "/freezer.state", "FROZEN"));
    }
    EXPECT_TRUE(eventually([&] {
      const std::string status = read_file(fmt::format("/proc/{}/status", pid)).value_or("");
      return status.find("State:\tD") != std::string::npos;
    }));
  }
  KernelTrap(const KernelTrap&) = delete;
  KernelTrap& operator=(const KernelTrap&) = delete;

  ~KernelTrap() {
    if (in_vm()) {
      run_command({"fsfreeze", "--unfreeze", "/scratch"});
      return;
    }
    EXPECT_TRUE(write_control(freezer_ + "/freezer.state", "THAWED"));
    EXPECT_TRUE(eventually([&] { return rmdir(freezer_.c_str()) == 0; }));
  }

 private:
  std::string freezer_;
};

TEST(StuckTask, IsNamedHoldsUpNothingAndEndsItsJobWhenItGoes) {
  if (!KernelTrap::can_be_set()) {
    GTEST_SKIP() << "this kernel has no v1 freezer";
  }
  Agent agent;
  const std::string id = agent.detach(join({"--grace", "100ms"}, KernelTrap::victim()));
  const pid_t pid = agent.await_pid("victim");
  const std::string named = fmt::format("payload (pid {})", pid);
  {
    const KernelTrap trap(agent, pid);
    Process kill = agent.background({"bridle", "kill", id});
    EXPECT_EQ(agent.bridle({"run", "--cpu-time", "100ms", "payload", "spin", "60"}, by_user(kOwner)).status,
              124);
    EXPECT_THAT(kill.wait(), IsRefusedFor(named));

    agent.restart();
    const Json job = agent.record(id);
    EXPECT_EQ(job["state"], "running");
    const auto notices = events_with_rule(job, "stuck");
    ASSERT_EQ(notices.size(), 1);
    EXPECT_THAT(notices[0]["message"].get<std::string>(), testing::HasSubstr(named));
  }
  EXPECT_EQ(agent.await_end(id)["reason"], "cancelled");
  EXPECT_FALSE(is_alive(pid));
}

TEST(StuckTask, AStartThatWaitsOnAFifoCanBeCancelledAndMeetsItsTimeLimit) {
  const Agent agent;
  const RunOptions owner = by_user(kOwner);
  output_of(agent.run({"mkfifo", "fifo"}, owner));
  Process start = agent.background({"bridle", "run", "--detach", "--input", "fifo", "cat"}, owner);
  ASSERT_TRUE(eventually([&] {
    const Json jobs = agent.json({"ls"});
    return jobs.size() == 1 && !jobs[0]["pid"].is_null();
  }));
  const std::string id = agent.last_record()["id"];
  EXPECT_EQ(agent.bridle({"run", "true"}, by_user(kStranger)).status, 0);
  EXPECT_EQ(agent.bridle({"kill", id}, owner).status, 0);
  EXPECT_EQ(agent.record(id)["reason"], "cancelled");
  start.wait();

  const std::string timed = agent.detach({"--wall-time", "200ms", "--input", "fifo", "cat"}, owner);
  EXPECT_EQ(agent.await_end(timed)["reason"], "wall-time");
}

}  // namespace
}  // namespace bridle::test
