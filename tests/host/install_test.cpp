#include <gmock/gmock.h>

#include "tests/support/agent.h"

namespace bridle::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

// Puts the installed tree in place of the sandbox's copies of the programs.
void install_into(const Sandbox& box) {
  for (const char* program : {"bridle", "bridled", "bridle-helper"}) {
    fs::remove(box.root() / "bin" / program);
  }
  output_of(box.run({"cmake", "--install", build_directory(), "--prefix", box.root()}));
  fs::create_symlink("../sbin/bridled", box.root() / "bin/bridled");
}

// A wrapper under which the checkout and the build folder are empty.
Args without_checkout(const Sandbox& box) {
  const std::string cache = build_directory() / "CMakeCache.txt";
  const std::string checkout =
      output_of(box.run({"sed", "-n", "s/^CMAKE_HOME_DIRECTORY:INTERNAL=//p", cache}));
  const std::string script =
      R"(mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && exec "$@")";
  return {"unshare", "--mount", "sh", "-c", script, "sh", build_directory(), checkout};
}

TEST(Install, GivesProgramsThatNeedNothingFromTheCheckout) {
  if (in_vm()) {
    GTEST_SKIP() << "the VM has no checkout; it tests the package instead";
  }
  Agent agent({.start = false});
  install_into(agent);
  const Args hidden = without_checkout(agent);
  agent.options().wrapper = hidden;
  agent.start();

  const Args run = join(hidden, {"bridle", "run", "--cpu-time", "100ms"});
  const Outcome foreground = agent.run(join(run, {"--", "payload", "spin", "60"}));
  EXPECT_EQ(foreground.status, 124) << foreground;
  const std::string id = output_of(agent.run(join(run, {"--detach", "--", "payload", "exit", "7"})));
  EXPECT_EQ(agent.await_end(id)["exit_code"], 7);

  const std::string root = agent.root();
  EXPECT_THAT(agent.read(root + "/lib/systemd/system/bridled.service"),
              HasSubstr("\nExecStart=" + root + "/sbin/bridled\n"));
  for (const char* file : {"man/man1/bridle.1.gz", "man/man5/bridled.toml.5.gz", "man/man8/bridled.8.gz",
                           "bash-completion/completions/bridle", "zsh/site-functions/_bridle",
                           "bridle/alerts.yml", "bridle/dashboard.json"}) {
    EXPECT_TRUE(agent.exists(root + "/share/" + file)) << file;
  }
}

}  // namespace
}  // namespace bridle::test
