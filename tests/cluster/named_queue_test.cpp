#include "tests/cluster/lab.h"

namespace bridle::test {
namespace {

const std::string kQueues = R"(
[[domain]]
name = "one"
nodes = "node1"

[[domain]]
name = "two"
nodes = "node2"

[[queue]]
name = "debug"
domain = "two"
wall_time = "30m"
user_jobs = 1
priority = 10

[[queue]]
name = "long"
wall_time = "2d"
default_mem = "100M"

[[queue]]
name = "main"
default = true
route = ["debug", "long"]
)";

TEST(NamedQueues, RouteAJobAndGiveItTheirLimits) {
  const Lab lab({.settings = {{"controller", kQueues}}});
  const RunOptions owner = lab.on("node1", kOwner);
  const Outcome routed = lab.bridle({"submit", "--", "payload", "hold"}, owner);
  EXPECT_THAT(routed.err, HasSubstr("queue debug gives it --wall-time 30m"));
  ASSERT_TRUE(lab.comes_to("c1", "running"));
  EXPECT_THAT(lab.record("c1")["nodes"], ElementsAre("node2"));

  const std::string second = lab.submit({"--queue", "debug", "--", "payload", "hold"}, owner);
  EXPECT_TRUE(lab.explains(second, "queue debug allows each user 1 job"));
  EXPECT_THAT(refusal(lab.bridle({"set", second, "--wall-time", "1h"}, owner)),
              HasSubstr("ceiling of 30m in queue debug"));
  const Json longer = lab.record(lab.running_job({"--wall-time", "1h", "--", "payload", "hold"}, owner));
  EXPECT_EQ(longer["queue"]["name"], "long");
  EXPECT_EQ(longer["limits"]["memory_bytes"], 100 << 20);
  EXPECT_THAT(lab.must({"queues"}),
              testing::ContainsRegex("debug +open +10 +1 +1 +1 +domain=two wall_time=30m user_jobs=1"));
  EXPECT_EQ(lab.must({"ls", "--quiet", "--queue", "debug"}), "c1\n" + second);

  lab.must({"set", second, "--queue", "long"}, owner);
  EXPECT_TRUE(lab.comes_to(second, "running"));
  EXPECT_EQ(lab.record(second)["limits"]["wall_time_seconds"], 2 * 86400);
  EXPECT_THAT(refusal(lab.bridle({"submit", "--wall-time", "3d", "--", "true"})),
              AllOf(HasSubstr("30m in queue debug"), HasSubstr("2d in queue long")));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--queue", "short", "--", "true"})),
              HasSubstr("debug, long, main"));
}

TEST(NamedQueues, StayStoppedOrClosedAcrossARestartAndStartByPriority) {
  const Lab lab({.settings = {{"controller", kQueues}}});
  const Args note{"--node", "node2", "--slots", "2", "--", "sh", "-c", "echo $BRIDLE_JOB_ID >>ran"};
  lab.must({"queues", "stop", "long"});
  const std::string early = lab.submit(join({"--queue", "long"}, note));
  lab.must({"queues", "close", "long"});
  lab.crash("controller");
  lab.start("controller");
  EXPECT_TRUE(lab.explains(early, "stopped queue long"));
  EXPECT_THAT(refusal(lab.bridle({"submit", "--queue", "long", "--", "true"})), HasSubstr("closed"));

  const std::string blocker = lab.running_job({"--slots", "2", "--", "payload", "hold"});
  const std::string late = lab.submit(note, lab.on("node1", kOwner));
  lab.write("ran", "", 0666);
  lab.must({"queues", "start", "long"});
  lab.must({"kill", blocker});
  lab.must({"wait", early, late});
  EXPECT_THAT(lab.lines("ran"), ElementsAre(late, early));
}

}  // namespace
}  // namespace bridle::test
