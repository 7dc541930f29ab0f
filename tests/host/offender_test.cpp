// The rules that act on jobs: CPU offenders, idle jobs and memory pressure.
#include <thread>

#include "common/util/files.h"
#include "tests/host/guard_fixture.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

// Thresholds that the test's own jobs reach on a host of any size, whatever else it runs.
std::string offender_rule(const std::string& rest, double load = 2.5) {
  const double cpus = std::thread::hardware_concurrency();
  return fmt::format(
      "[cpu_offender]\nload_per_cpu = {}\nutilization = 0\ninterval = {}\nload_window = {}\n{}\n",
      load / cpus, span_of(400), span_of(400), rest);
}

std::string greedy_job(const Agent& agent) {
  return agent.detach({"--slots", "0.25", "--grace", "0", "payload", "threads", "24", "spin", "300"});
}

TEST(CpuOffender, PicksTheJobOverItsSlotsAndOnlyUnderOverload) {
  Agent agent({.settings = offender_rule("min_cpu_per_slot = 1", 10000)});
  // Capped, or on a busy host the weights would leave the greedy job no more than its slots.
  const std::string honest = agent.detach({"--slots", "4", "--cpus", "0.5", "payload", "spin", "300"});
  const std::string greedy = agent.detach(
      {"--slots", "0.05", "--cpus", "0.25", "--grace", "0", "payload", "threads", "24", "spin", "300"});
  ASSERT_TRUE(eventually([&] { return agent.record(honest)["cpu_seconds"] > 1.0; }));
  EXPECT_THAT(actions_of(agent, "cpu-offender"), IsEmpty());

  agent.reload(offender_rule("min_cpu_per_slot = 0.3", 0.1));
  const Json record = agent.await_end(greedy);
  EXPECT_EQ(record["reason"], "cpu-offender");
  EXPECT_EQ(agent.bridle({"wait", greedy}).status, 124);
  EXPECT_LT(record["cpu_seconds"], agent.record(honest)["cpu_seconds"]);
  EXPECT_THAT(events_with_action(record, "end").at(0)["evidence"]["ranking"].get<std::string>(),
              testing::ContainsRegex(fmt::format("^{}=[0-9.]+ {}=", greedy, honest)));
  EXPECT_EQ(state_of(agent, honest), "running");
}

TEST(CpuOffender, ASuspensionIsUndoneWhenTheLoadFalls) {
  Agent agent({.settings = offender_rule("action = 'suspend'", 12)});
  const std::string id = greedy_job(agent);
  EXPECT_THAT(await_event(agent, "cpu-offender", "suspend")["lifts"].get<std::string>(),
              HasSubstr("load has fallen"));
  EXPECT_EQ(await_event(agent, "cpu-offender", "resume")["job"], id);
}

TEST(CpuOffender, AThrottleIsWrittenAndLiftedWithItsRule) {
  Agent agent({.settings = offender_rule("action = 'throttle'", 0)});
  const std::string id = greedy_job(agent);
  const auto quota = [&] {
    return agent.control(id, "cpu.max").value_or(agent.control(id, "cpu.cfs_quota_us").value_or(""));
  };
  await_event(agent, "cpu-offender", "throttle");
  EXPECT_THAT(quota(), testing::ContainsRegex("^[0-9]"));
  EXPECT_THAT(agent.bridle({"why", id}).out, HasSubstr("it is throttled"));
  agent.reload("");
  await_event(agent, "cpu-offender", "unthrottle");
  EXPECT_THAT(quota(), testing::ContainsRegex("^(max|-1)"));
}

TEST(CpuOffender, ADryRunRecordsTheVerdictAndChangesNothing) {
  const Agent agent({.settings = offender_rule("dry_run = true")});
  const std::string id = greedy_job(agent);
  const Json event = await_event(agent, "cpu-offender", "end");
  EXPECT_EQ(event["job"], id);
  EXPECT_EQ(event["dry_run"], true);
  EXPECT_THAT(agent.bridle({"why", id}).out, HasSubstr("is running"));
}

TEST(CpuOffender, LoadFromElsewhereSparesTheJobs) {
  Agent agent;
  const std::string id = agent.detach({"payload", "spin", "300"});
  Process outside = agent.background({"payload", "threads", "24", "mark", "began", "spin", "300"});
  agent.await_pid("began");
  agent.reload(offender_rule(""));
  EXPECT_THAT(await_event(agent, "cpu-offender", "notice")["message"].get<std::string>(),
              HasSubstr("outside Bridle's jobs"));
  EXPECT_EQ(state_of(agent, id), "running");
}

TEST(IdleJobs, AreWarnedAndThenSuspendedUntilTheirOwnerReturns) {
  const Agent agent({.settings = fmt::format("[idle]\ncpu_per_slot = 0.05\nafter = {}", span_of(1000))});
  const std::string busy = agent.detach({"payload", "spin", "300"});
  const std::string idle = idle_job(agent, {}, by_user(kOwner));
  ASSERT_TRUE(comes_to(agent, idle, "suspended"));
  EXPECT_THAT(actions_of(agent, "idle"), testing::ElementsAre("warn", "suspend"));
  EXPECT_EQ(state_of(agent, busy), "running");
  must_do(agent, {"resume", idle}, by_user(kOwner));
}

TEST(MemoryPressure, TheLowestClassGivesWayBeforeTheKernelKills) {
  if (!in_vm()) {
    GTEST_SKIP() << "it fills the memory of the whole machine";
  }
  const Agent agent({.settings = "[memory_pressure]\nstall = 0.01"});
  // Idle pages would go to swap, and the pressure would be over before the agent looked.
  const std::string standby =
      agent.detach({"--class", "standby", "payload", "touch", "900", "mark", "full", "thrash"});
  agent.await_pid("full");
  const std::string normal = agent.detach({"payload", "touch", "2100", "mark", "grown", "thrash"});
  const Json record = agent.await_end(standby);
  EXPECT_EQ(record["reason"], "memory-pressure");
  EXPECT_EQ(record["oom_victim"], nullptr);
  agent.await_pid("grown");
  EXPECT_EQ(state_of(agent, normal), "running");
}

TEST(MemoryPressure, DoctorSaysWhetherTheKernelCanTellOfIt) {
  const Agent agent({.settings = "[memory_pressure]\ndry_run = true"});
  const Json checks = agent.json({"doctor"})["checks"];
  const auto check = std::find_if(checks.begin(), checks.end(),
                                  [](const Json& each) { return each["name"] == "memory-pressure"; });
  ASSERT_NE(check, checks.end());
  EXPECT_EQ((*check)["ok"], read_file("/proc/pressure/memory").has_value());
}

}  // namespace
}  // namespace bridle::test
