// What binds the work of saving a job, and what need not wait for it.

#include "common/util/files.h"
#include "tests/host/checkpoint_fixture.h"
#include "tests/host/kernel_limits.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

// A control file of the cgroup that a process is in, or "" if that has none.
std::string control_over(pid_t pid, const std::string& v1_hierarchy, const char* v1_file,
                         const char* v2_file) {
  const std::string table = read_file(fmt::format("/proc/{}/cgroup", pid)).value_or("");
  for (const auto line : split(table, "\n")) {
    const auto fields = split(line, ":");
    if (!uses_cgroup_v1() || std::ranges::count(split(fields.at(1), ","), v1_hierarchy) > 0) {
      return read_file(fmt::format("/sys/fs/cgroup/{}{}/{}", uses_cgroup_v1() ? v1_hierarchy : "",
                                   fields.back(), uses_cgroup_v1() ? v1_file : v2_file))
          .value_or("");
    }
  }
  throw std::runtime_error("the process has gone");
}

std::string cpu_quota_over(pid_t pid) { return control_over(pid, "cpu", "cpu.cfs_quota_us", "cpu.max"); }

std::string io_rules_over(pid_t pid) {
  return control_over(pid, "blkio", "blkio.throttle.write_bps_device", "io.max");
}

// CRIU then marks `saver`, and does not begin until there is a file `go`.
void delay_criu(Agent& agent, const std::string& more_settings = "") {
  agent.write(
      "criu",
      fmt::format("#!/bin/sh\n{0}/bin/payload mark {1}/saver await {1}/go\nexec {0}/bin/bridle-criu \"$@\"\n",
                  agent.root().string(), agent.path()),
      0755);
  agent.reload(fmt::format("[checkpoint]\ncriu = '{}'\n{}", agent.path("criu"), more_settings));
}

TEST(SavingLimits, APeriodicSaveIsHeldToTheJobsCpuAndIoLimitsUntilAVacateWaitsForIt) {
  Agent agent;
  delay_criu(agent);
  const std::string id =
      idle_job(agent, {"--checkpoint-every", "100ms", "--cpus", "0.3", "--io-rate", "3M"}, saver());
  const pid_t criu = agent.await_pid("saver");
  EXPECT_THAT(cpu_quota_over(criu), StartsWith("30000"));
  EXPECT_THAT(io_rules_over(criu), HasSubstr(std::to_string(3 * kMebibyte)));

  agent.restart();
  Process request = agent.background({"bridle", "checkpoint", "--vacate", id});
  EXPECT_TRUE(
      eventually([&] { return !cpu_quota_over(criu).starts_with("30000") && io_rules_over(criu).empty(); }));
  agent.write("go", "");
  EXPECT_EQ(request.wait().status, 0);
}

TEST_F(OutsideTheVm, ASaveThatTheJobsLimitsMakeTooSlowIsFinishedWithoutThem) {
  Agent agent;
  delay_criu(agent, "timeout = '2s'");
  Process request =
      agent.background({"bridle", "checkpoint", idle_job(agent, {"--checkpoint", "criu", "--cpus", "0.3"})});
  const pid_t criu = agent.await_pid("saver");
  EXPECT_THAT(cpu_quota_over(criu), StartsWith("30000"));
  ASSERT_TRUE(eventually([&] { return !cpu_quota_over(criu).starts_with("30000"); }));
  agent.write("go", "");
  EXPECT_EQ(request.wait().status, 0);
}

TEST_F(OutsideTheVm, AJobIsFrozenAndThawedWhileItsImageIsStillBeingWritten) {
  const Agent agent;
  // At this rate the image would take minutes.
  const std::string id = agent.detach({"--checkpoint-dir", "images", "--on-preempt", "suspend", "--io-rate",
                                       "256K", "payload", "touch", "60", "mark", "pid", "hold"});
  agent.await_pid("pid");
  Process request = agent.background({"bridle", "checkpoint", id});
  ASSERT_TRUE(eventually([&] { return agent.shell("test -d images/*/*/unfinished").status == 0; }));

  must_do(agent, {"drain", "--in", "0"});
  EXPECT_TRUE(eventually([&] { return agent.control(id, "cgroup.freeze") == "1"; }, Seconds(10)));
  must_do(agent, {"undrain"});
  EXPECT_TRUE(eventually([&] { return agent.control(id, "cgroup.freeze") == "0"; }));
  EXPECT_TRUE(request.running());
  must_do(agent, {"kill", id});
}

}  // namespace
}  // namespace bridle::test
