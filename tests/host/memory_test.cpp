// What --mem and --swap do, and what the memory figures hold.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "common/util/files.h"
#include "tests/host/kernel_limits.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

TEST(Memory, AFileFourTimesTheLimitStreamsThroughAndIsCountedAsCache) {
  Agent agent;
  output_of(agent.run({"payload", "write", "data", "192"}));
  // The first process begins as a copy of `bridle`, which holds 12 MiB under the sanitizers.
  const Outcome outcome = agent.bridle({"run", "--mem", "48M", "payload", "touch", "20", "read", "data"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.err, "");
  const Json job = agent.last_record();
  EXPECT_GE(job["read_bytes"], 192 * kMebibyte);
  EXPECT_GE(job["peak_memory_bytes"], 19 * kMebibyte);
  EXPECT_LT(job["peak_memory_bytes"], 25 * kMebibyte);
  EXPECT_GT(job["cache_bytes"], 12 * kMebibyte);
  EXPECT_LE(job["cache_bytes"], 48 * kMebibyte);
}

TEST(Memory, ASpikeThatIsFreedAtOnceShowsInThePeak) {
  Agent agent;
  const std::string id = agent.detach({"payload", "touch", "300", "free", "mark", "freed", "hold"});
  agent.await_pid("freed");
  const Json job = agent.record(id);
  EXPECT_NEAR(job["peak_memory_bytes"].get<double>() / kMebibyte, 300, 15);
  EXPECT_LT(job["memory_bytes"], 10 * kMebibyte);
}

// The parent is a shell that waits for its four workers, and then does `afterwards`.
void expect_one_worker_to_end_the_job(const std::string& afterwards) {
  Agent agent;
  const Outcome outcome =
      agent.bridle({"run", "--mem", "64M", "--grace", "1h", "sh", "-c",
                    "for i in 1 2 3; do payload touch 2 mark small await hog.gone & done; "
                    "payload name hog mark hog.pid await small touch 256; touch hog.gone; wait; " +
                        afterwards});
  EXPECT_EQ(outcome.status, 137) << outcome;
  const Json job = agent.last_record();
  EXPECT_EQ(job["reason"], "memory");
  EXPECT_EQ(job["oom_victim"]["pid"], agent.await_pid("hog.pid"));
  EXPECT_EQ(events_with_rule(job, "mem").at(0)["evidence"]["limit_bytes"], 64 * kMebibyte);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("memory limit of 64M"), ContainsRegex("a peak of [56][0-9.]+M"),
                                 HasSubstr(fmt::format("killed hog (pid {})", agent.await_pid("hog.pid"))),
                                 HasSubstr("raise --mem")));
}

TEST(Memory, OneWorkerEndsTheJobThoughItsParentExitsZero) { expect_one_worker_to_end_the_job("exit 0"); }

TEST(Memory, OneWorkerEndsTheJobThoughItsParentWaitsForEver) {
  expect_one_worker_to_end_the_job("payload hold");
}

TEST(Memory, TheLimitIsOnAllProcessesTogetherAndOnSharedMemory) {
  Agent agent;
  EXPECT_EQ(agent.bridle({"run", "--mem", "48M", "payload", "touch", "20"}).status, 0);
  EXPECT_EQ(agent.bridle({"run", "--mem", "48M", "payload", "fork", "3", "touch", "20", "hold"}).status, 137);
  EXPECT_EQ(agent.last_record()["reason"], "memory");
  EXPECT_EQ(agent.bridle({"run", "--mem", "48M", "payload", "share", "64"}).status, 137);
  EXPECT_EQ(agent.last_record()["reason"], "memory");
}

TEST(Memory, AJobThatFillsItsLimitWithTheKernelsMemoryIsToldSo) {
  Agent agent;
  const Outcome outcome = agent.bridle({"run", "--mem", "48M", "python3", "-Sc", R"(
import fcntl, os
for _ in range(100):
    writer = os.pipe()[1]
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 1 << 20)
    os.write(writer, bytes(1 << 20))
)"});
  EXPECT_EQ(outcome.status, 137) << outcome;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("memory limit of 48M"), HasSubstr("the kernel's own memory")));
  if (uses_cgroup_v1()) {
    EXPECT_THAT(outcome.err, ContainsRegex("which reached [34][0-9.]+M"));
  }
  EXPECT_THAT(agent.bridle({"run", "--mem", "48M", "payload", "touch", "64"}).err,
              testing::Not(HasSubstr("the kernel's own")));
}

TEST(Memory, AJobThatKillsItselfIsNotBlamedOnTheLimit) {
  Agent agent;
  const Outcome outcome = agent.bridle({"run", "--mem", "48M", "payload", "raise", "KILL"});
  EXPECT_EQ(outcome.status, 137);
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(agent.last_record()["reason"], "signaled");
}

TEST(Memory, SwapIsGivenOnlyAsFarAsAsked) {
  if (keyed_number(read_file("/proc/meminfo").value_or(""), "SwapFree:") < 256 * 1024) {
    GTEST_SKIP() << "this host has no swap";
  }
  Agent agent;
  const Args hog{"payload", "touch", "48"};
  EXPECT_EQ(agent.bridle(join({"run", "--mem", "24M"}, hog)).status, 137);
  EXPECT_EQ(agent.last_record()["peak_swap_bytes"], 0);
  EXPECT_EQ(agent.bridle(join({"run", "--mem", "24M", "--swap", "8M"}, hog)).status, 137);
  EXPECT_EQ(agent.last_record()["reason"], "memory");
  EXPECT_EQ(agent.bridle(join({"run", "--mem", "24M", "--swap", "96M"}, hog)).status, 0);
  EXPECT_GE(agent.last_record()["peak_swap_bytes"], 20 * kMebibyte);
}

}  // namespace
}  // namespace bridle::test
