// The other tests' verdicts are only as good as the harness's.
#include <gmock/gmock.h>
#include <sys/mount.h>

#include <csignal>

#include "tests/support/leftovers.h"
#include "tests/support/sandbox.h"

namespace bridle::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Harness, RunsProgramsAsAnOrdinaryUser) {
  const Sandbox box;
  const std::string input(3 << 20, 'x');
  const Outcome outcome = box.shell("cat; id -G >/dev/stderr; payload mark pid exit 3",
                                    {.user = User{61001, {61005}}, .input = input});
  EXPECT_EQ(outcome.status, 3);
  EXPECT_TRUE(outcome.out == input);
  EXPECT_EQ(outcome.err, "61001 61005\n");
  EXPECT_FALSE(is_alive(box.await_pid("pid")));
}

TEST(Harness, TypesOnATerminal) {
  const Sandbox box;
  Process process = box.background({"payload", "say", "ready", "hold"}, {.terminal = true});
  process.await_output("ready");
  process.send("\x03");
  EXPECT_EQ(process.wait().signal, SIGINT);
}

TEST(Harness, GivesUpOnACommandThatHangs) {
  const Sandbox box;
  const auto hang = [&] { box.run({"payload", "hold"}, {.timeout = Seconds(0.05)}); };
  EXPECT_THAT(hang, testing::ThrowsMessage<std::runtime_error>(HasSubstr("timed out")));
}

TEST(Harness, FindsAndRemovesStrayProcessesAndMounts) {
  std::optional<Sandbox> box(std::in_place);
  const std::string root = box->root();
  ASSERT_EQ(mount("none", box->path().c_str(), "tmpfs", 0, nullptr), 0);
  box->run({"payload", "daemon", "mark", "pid", "hold"});
  const pid_t stray = box->await_pid("pid");
  EXPECT_THAT(processes_in(root), testing::Contains(stray));
  EXPECT_THAT(mounts_beneath(root), ElementsAre(box->path()));

  box.reset();
  EXPECT_TRUE(eventually([&] { return !is_alive(stray); }));
  EXPECT_FALSE(std::filesystem::exists(root));
}

}  // namespace
}  // namespace bridle::test
