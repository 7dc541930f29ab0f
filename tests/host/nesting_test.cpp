// A job started inside another is bound by it, counted in it and ended with it.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/host/kernel_limits.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

struct NestedPair {
  std::string outer;
  std::string inner;
  pid_t process = 0;
};

// The inner job's process carries out `steps` once the file "go" exists.
NestedPair start_nested(const Agent& agent, const Args& outer, const Args& inner, const Args& steps) {
  const Args command = join(join({"bridle", "run"}, inner), {"payload", "mark", "pid", "await", "go"});
  NestedPair pair{.outer = agent.detach(join(join(outer, command), steps))};
  pair.process = agent.await_pid("pid");
  pair.inner = agent.last_record()["id"];
  return pair;
}

TEST(Nesting, TheInnerJobIsNeverLooser) {
  Agent agent;
  const NestedPair pair = start_nested(agent, {"--cpus", "0.9", "--mem", "256M", "--pids", "30"},
                                       {"--cpus", "2", "--mem", "1G", "--pids", "unlimited"}, {"hold"});
  const Json inner = agent.record(pair.inner);
  EXPECT_EQ(inner["parent"], pair.outer);
  EXPECT_EQ(inner["limits"]["memory_bytes"], 256 * kMebibyte);
  EXPECT_EQ(kernel_memory(agent, pair.inner), 256 * kMebibyte);
  EXPECT_EQ(kernel_cpu_quota(agent, pair.inner), 90'000);
  EXPECT_EQ(kernel_pids(agent, pair.inner), 30);
  EXPECT_THAT(agent.read("bridle-" + pair.outer + ".out"), HasSubstr("--mem 1G was lowered to 256M"));
  const Outcome raised = agent.bridle({"set", pair.inner, "--mem", "1G"});
  EXPECT_EQ(raised.status, 1);
  EXPECT_THAT(raised.err, HasSubstr("256M"));
}

TEST(Nesting, TheOuterMemoryLimitEndsBoth) {
  Agent agent;
  const NestedPair pair = start_nested(agent, {"--mem", "128M"}, {}, {"touch", "400"});
  agent.write("go", "");
  const Json outer = agent.await_end(pair.outer);
  EXPECT_EQ(outer["reason"], "memory");
  EXPECT_EQ(outer["oom_victim"]["pid"], pair.process);
  EXPECT_THAT(agent.await_end(pair.inner)["reason"], testing::AnyOf("memory", "cancelled"));
}

TEST(Nesting, TheInnerLimitsEndOnlyTheInnerJobs) {
  Agent agent;
  const std::string script =
      "bridle run --mem 32M payload touch 128; echo $?; "
      "bridle run --cpu-time 100ms payload spin 600; echo $?";
  const Outcome outcome = agent.bridle({"run", "--mem", "512M", "sh", "-c", script});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out, "137\n124\n");
}

TEST(Nesting, TheInnerJobSpendsTheOuterOnesCpuTime) {
  Agent agent;
  const NestedPair pair = start_nested(agent, {}, {"--cpu-time", "1h"}, {"spin", "600"});
  const double limit = agent.record(pair.outer)["cpu_seconds"].get<double>() + 0.3;
  output_of(agent.bridle({"set", pair.outer, "--cpu-time", fmt::format("{:.3f}s", limit)}));
  agent.write("go", "");
  const Json outer = agent.await_end(pair.outer);
  const Json inner = agent.record(pair.inner);
  EXPECT_EQ(outer["reason"], "cpu-time");
  EXPECT_EQ(inner["state"], "ended");
  EXPECT_GT(outer["cpu_seconds"], inner["cpu_seconds"]);
  EXPECT_GT(outer["processes"], inner["processes"]);
  EXPECT_FALSE(is_alive(pair.process));
}

TEST(Nesting, ADetachedInnerJobIsCountedInAndEndsWithTheOuter) {
  Agent agent;
  const Outcome outcome = agent.bridle(
      {"run", "sh", "-c", "bridle run --detach payload touch 60 spin 0.2 mark pid hold; payload await pid"});
  const Json inner = agent.record(output_of(outcome));
  EXPECT_EQ(inner["reason"], "cancelled");
  EXPECT_EQ(events_with_rule(inner, "parent").size(), 1);
  EXPECT_FALSE(is_alive(inner["pid"]));
  const Json outer = agent.record(inner["parent"]);
  EXPECT_EQ(outer["reason"], "exited");
  EXPECT_GE(outer["cpu_seconds"], 0.2);
  EXPECT_GE(outer["peak_memory_bytes"], 59 * kMebibyte);

  const Json usage = agent.json({"usage"}).at(0);
  EXPECT_EQ(usage["jobs"], 2);
  EXPECT_NEAR(usage["cpu_seconds"], outer["cpu_seconds"], 1e-5);
}

// The agent is held back after each kill, so that the inner job is dead by the time that it looks.
TEST(Nesting, AnInnerJobThatDiesWithTheOuterIsCancelled) {
  Agent agent({.start = false});
  agent.preload(R"(
    #define _GNU_SOURCE
    #include <stdio.h>
    #include <string.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    ssize_t write(int fd, const void* bytes, size_t count) {
      char link[32], path[4096] = "";
      snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
      const int kills = readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/cgroup.kill");
      const ssize_t written = syscall(SYS_write, fd, bytes, count);
      if (kills) usleep(100000);
      return written;
    })");
  agent.start();
  const NestedPair pair = start_nested(agent, {}, {}, {});
  output_of(agent.bridle({"kill", "--grace", "0", pair.outer}));
  EXPECT_EQ(agent.await_end(pair.inner)["reason"], "cancelled");
}

TEST(Nesting, NarrowingTheOuterJobNarrowsTheInner) {
  Agent agent;
  const std::vector<int> cores = cores_of_this_test();
  const std::string last = std::to_string(cores.back());
  const NestedPair pair = start_nested(agent, {"--cpus", "1"},
                                       {"--cpus", "0.8", "--cores", std::to_string(cores.front())}, {"hold"});
  output_of(agent.bridle({"set", pair.outer, "--cpus", "0.5", "--cores", last, "--io-rate", "64M"}));
  EXPECT_EQ(kernel_cpu_quota(agent, pair.inner), 50'000);
  EXPECT_THAT(kernel_io_rules(agent, pair.inner), HasSubstr(std::to_string(64 * kMebibyte)));
  EXPECT_THAT(agent.read(fmt::format("/proc/{}/status", pair.process)),
              HasSubstr("Cpus_allowed_list:\t" + last + "\n"));
  EXPECT_EQ(agent.record(pair.inner)["limits"]["cpus"], 0.5);
}

TEST(Nesting, AJobCannotLoosenItself) {
  Agent agent;
  const std::string script =
      "bridle set $BRIDLE_JOB_ID --wall-time 2h; echo $?; bridle set "
      "$BRIDLE_JOB_ID --wall-time 30m; echo $?";
  const Outcome outcome =
      agent.bridle({"run", "--wall-time", "1h", "sh", "-c", script}, {.user = User{kOwner}});
  EXPECT_EQ(outcome.out, "1\n0\n");
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("--wall-time 2h"), HasSubstr("from outside")));
}

}  // namespace
}  // namespace bridle::test
