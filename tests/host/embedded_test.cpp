// With no agent running, root's command starts one.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "tests/support/agent.h"
#include "tests/support/leftovers.h"

namespace bridle::test {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

// A mount namespace in which /run and /var/lib are folders of a sandbox, so that the default paths are the
// test's own. systemd, if there is one, stays within reach.
class Embedded : public testing::Test {
 protected:
  void SetUp() override { holder_.await_output("ready"); }

  void TearDown() override {
    if (sandbox_.exists("lib/bridle/instance")) {
      remove_kernel_leftovers(instance());
    }
  }

  [[nodiscard]] Args inside(const Args& command) const {
    return join({"nsenter", "--mount", "--wd", "--target", std::to_string(holder_.pid())}, command);
  }

  Outcome bridle(const Args& args) const { return sandbox_.run(inside(join({"bridle"}, args))); }

  [[nodiscard]] std::string instance() const {
    return output_of(sandbox_.run({"cat", "lib/bridle/instance"}));
  }

  [[nodiscard]] std::vector<pid_t> agents() const {
    std::vector<pid_t> pids = processes_in(sandbox_.root());
    std::erase_if(pids, [](pid_t pid) {
      std::error_code gone;
      return std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), gone).filename() != "bridled";
    });
    return pids;
  }

  void expect_to_leave_nothing() const {
    EXPECT_TRUE(eventually([&] { return agents().empty(); }, Seconds(60)));
    EXPECT_FALSE(sandbox_.exists("run/bridle/agent.sock"));
    const auto leftovers = [&] { return kernel_leftovers(instance(), sandbox_.path("lib/bridle")); };
    std::ignore = eventually([&] { return leftovers().empty(); }, Seconds(5));
    EXPECT_THAT(leftovers(), IsEmpty());
    EXPECT_THAT(sandbox_.read(fmt::format("/proc/{}/mounts", holder_.pid())),
                testing::Not(HasSubstr("/var/lib/bridle")));
  }

  Sandbox sandbox_;

 private:
  Process holder_ = sandbox_.background({"unshare", "--mount", "sh", "-ec", R"(
      mkdir lib run
      for kept in /run/systemd /run/dbus; do
        if [ -d $kept ]; then mkdir .$kept; mount --rbind $kept .$kept; fi
      done
      mount -n --bind lib /var/lib
      mount -n --rbind run /run
      exec payload say ready hold)"});
};

TEST_F(Embedded, StartsOnDemandEnforcesLimitsAndLeavesWhenIdle) {
  const Outcome refused =
      sandbox_.run(inside({"setpriv", "--reuid", std::to_string(kOwner), "bridle", "run", "true"}));
  EXPECT_EQ(refused.status, 125);
  EXPECT_THAT(refused.err, HasSubstr("sudo"));
  EXPECT_THAT(agents(), IsEmpty());

  // The pipe closes only if the agent has kept no descriptor of its starter's.
  const Outcome first =
      sandbox_.run(inside({"sh", "-c", "bridle run --mem 200M echo hello 2>&1 7>&1 | cat"}));
  EXPECT_EQ(first.out, "hello\n");
  const std::vector<pid_t> started = agents();
  ASSERT_EQ(started.size(), 1);
  EXPECT_EQ(bridle({"run", "--mem", "32M", "payload", "touch", "128"}).status, 137);
  EXPECT_EQ(Json::parse(output_of(bridle({"ls", "--all", "--json"}))).size(), 2);
  EXPECT_EQ(agents(), started);
  expect_to_leave_nothing();
}

TEST_F(Embedded, CommandsThatComeTogetherShareOneAgentAndReplaceALostOne) {
  const Outcome together =
      sandbox_.run(inside({"sh", "-c", "for i in 1 2 3 4; do { bridle run true; echo $?; } & done; wait"}));
  EXPECT_EQ(together.out + together.err, "0\n0\n0\n0\n");

  Process run =
      sandbox_.background(inside({"bridle", "run", "payload", "mark", "pid", "await", "go", "exit", "7"}));
  sandbox_.await_pid("pid");
  ASSERT_TRUE(eventually([&] { return agents().size() == 1; }));
  kill(agents().at(0), SIGKILL);
  sandbox_.write("go", "");
  EXPECT_EQ(run.wait().status, 7);
  EXPECT_EQ(Json::parse(output_of(bridle({"ls", "--all", "--json"}))).at(4)["exit_code"], 7);
  kill(agents().at(0), SIGTERM);
  expect_to_leave_nothing();
}

}  // namespace
}  // namespace bridle::test
