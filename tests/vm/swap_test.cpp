#include <gmock/gmock.h>

#include "tests/support/agent.h"

namespace bridle::test {
namespace {

constexpr int kSwapTestMiB = 1 << 20;

TEST(Swap, IsNotUsedUnlessAsked) {
  const Agent agent;
  EXPECT_EQ(agent.bridle({"run", "--mem", "32M", "payload", "touch", "64"}, {.user = User{kOwner}}).status,
            137);
  const Json job = agent.last_record();
  EXPECT_EQ(job["limits"]["swap_bytes"], 0);
  EXPECT_EQ(job["peak_swap_bytes"], 0);
}

TEST(Swap, IsHeldToItsLimitAndReported) {
  const Agent agent;
  const RunOptions owner{.user = User{kOwner}};
  const std::string id = agent.detach({"--mem", "32M", "--swap", "64M", "payload", "touch", "64", "mark",
                                       "full", "await", "more", "touch", "64"},
                                      owner);
  agent.await_pid("full");
  EXPECT_EQ(agent.control(id, "memory.swap.max"), std::to_string(64 * kSwapTestMiB));
  const Json live = agent.record(id);
  EXPECT_LE(live["memory_bytes"], 32 * kSwapTestMiB);
  EXPECT_GE(live["swap_bytes"], 30 * kSwapTestMiB);

  agent.write("more", "");
  const Json ended = agent.await_end(id);
  EXPECT_EQ(ended["reason"], "memory");
  EXPECT_GE(ended["peak_swap_bytes"], 30 * kSwapTestMiB);
  EXPECT_LE(ended["peak_swap_bytes"], 64 * kSwapTestMiB);
}

}  // namespace
}  // namespace bridle::test
