#include <fmt/format.h>

#include "tests/host/callers.h"

namespace bridle::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Metrics : public OutsideTheVm {};

std::string metrics_settings(const std::string& file) {
  return fmt::format("[metrics]\nfile = \"{}\"\ninterval = \"100ms\"\n", file);
}

TEST_F(Metrics, PassPromtoolWhateverTheNames) {
  Agent agent({.start = false});
  agent.write(agent.config(), metrics_settings(agent.path("bridle.prom")));
  // Of all that a user brings, only the account's name is published.
  agent.write("passwd", fmt::format("root:x:0:0::/:\nA\\b\"}} \xff:x:{0}:{0}::/:\n", kOwner));
  agent.options().wrapper = {
      "unshare",           "--mount", "sh", "-c", R"(mount --bind "$0" /etc/passwd && exec "$@")",
      agent.path("passwd")};
  agent.start();
  const RunOptions owner = by_user(kOwner);
  EXPECT_EQ(agent.bridle({"run", "--cpu-time", "100ms", "payload", "spin", "60"}, owner).status, 124);
  EXPECT_NE(agent.bridle({"kill", "99"}).status, 0);
  const std::string id =
      agent.detach({"--name", "secret\"}\n", "--mem", "64M", "payload", "name", "secret", "hold"}, owner);

  std::string text;
  ASSERT_TRUE(eventually([&] {
    text = agent.exists("bridle.prom") ? agent.read("bridle.prom") : "";
    return text.find("bridle_job_memory_bytes{job_id=\"" + id) != std::string::npos;
  }));
  const Outcome checked =
      agent.run({build_directory() / "tests/bin/promtool", "check", "metrics"}, {.input = text});
  EXPECT_EQ(checked.status, 0) << checked << text;
  EXPECT_THAT(text, AllOf(HasSubstr("\nbridle_jobs{state=\"running\"} 1\n"),
                          HasSubstr("\nbridle_jobs_ended_total{reason=\"cpu-time\"} 1\n"),
                          HasSubstr("\nbridle_events_total{action=\"end\",rule=\"cpu-time\"} 1\n"),
                          HasSubstr("\nbridle_refusals_total 1\n"), HasSubstr(R"(user="A\\b\"} )"),
                          HasSubstr("} 67108864\n"), Not(HasSubstr("secret"))));
  EXPECT_EQ(agent.run({"cat", "bridle.prom"}, by_user(kStranger)).status, 0);
}

TEST_F(Metrics, FollowTheirSettingAndLeaveNoStaleFile) {
  Agent agent;
  agent.reload(metrics_settings(agent.path("later/first.prom")));
  EXPECT_TRUE(eventually([&] { return agent.log().find("cannot write the metrics") != std::string::npos; }));
  std::filesystem::create_directory(agent.path("later"));
  EXPECT_TRUE(eventually([&] { return agent.exists("later/first.prom"); }));

  agent.reload(metrics_settings(agent.path("later/second.prom")));
  EXPECT_TRUE(eventually([&] { return agent.exists("later/second.prom"); }));
  EXPECT_FALSE(agent.exists("later/first.prom"));
  EXPECT_EQ(agent.stop(), 0);
  EXPECT_TRUE(std::filesystem::is_empty(agent.path("later")));
}

}  // namespace
}  // namespace bridle::test
