#include <fmt/format.h>

#include "tests/vm/site.h"

namespace bridle::test {
namespace {

TEST_F(Site, AUserIsWarnedThrottledAndRestoredWhileAnotherIsUntouched) {
  const std::string owner = must("id -u owner");
  const std::string stranger = must("id -u stranger");
  const auto quota = [](const std::string& uid) {
    return must(fmt::format("cat /sys/fs/cgroup/user.slice/user-{}.slice/cpu.max", uid));
  };
  must(fmt::format(R"(
    systemctl set-property --runtime user-{0}.slice CPUQuota=150%
    printf '[login]\nuids = "{0}-{1}"\ncpus = 0.5\nthrottle_cpus = 0.3\nwindow = "3s"\nsteps = ["warn", "throttle"]\n' >/etc/bridle/bridled.d/login.toml
    systemctl reload bridled)",
                   owner, stranger));
  Process quiet(login("stranger", "payload hold"), {.terminal = true});
  Process hog(login("owner", "payload spin 500 & echo $! >hog; read line"),
              {.keep_input_open = true, .terminal = true});
  hog.await_output("a warning about your processes");
  hog.await_output("your processes were throttled");
  EXPECT_EQ(quota(owner), "30000 100000");
  EXPECT_EQ(quota(stranger), "max 100000");

  must("systemctl kill --signal KILL bridled; systemctl restart bridled");
  EXPECT_EQ(quota(owner), "30000 100000");
  must("kill $(cat /home/owner/hog)");
  hog.await_output("no longer throttled");
  EXPECT_EQ(quota(owner), "150000 100000");
  EXPECT_EQ(must("bridle events --json --user stranger"), "[]");
  EXPECT_EQ(quiet.out(), "");
  must(fmt::format("systemctl revert user-{}.slice; systemctl daemon-reload", owner));
}

}  // namespace
}  // namespace bridle::test
