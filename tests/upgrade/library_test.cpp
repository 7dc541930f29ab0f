// Programs that were built with the release's headers and libraries.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/upgrade/upgrade.h"

namespace bridle::test {
namespace {

constexpr std::string_view kQuestions = R"(
  #include <bridle.h>
  #include <errno.h>
  #include <liblrm.h>
  #include <signal.h>
  #include <stdio.h>
  #include <time.h>
  #define CHECK(truth) if (!(truth)) { puts(#truth); return 1; }
  int main(void) {
    struct { struct bridle_status job; long after; } old = {.after = 42};
    double left;
    long total, used, most, avail;
    int status;
    CHECK(bridle_time_left(&left) == 0 && left > 500 && left <= 600);
    CHECK(bridle_get_status(&old.job, sizeof old.job) == 0 && old.after == 42);
    CHECK(bridle_warning_due(700, BRIDLE_NO_MEMORY) == BRIDLE_CAUSE_TIME);
    CHECK(bridle_warning_due(60, BRIDLE_NO_MEMORY) == BRIDLE_CAUSE_NONE);
    CHECK(bridle_warn_signal(SIGUSR1, 60, BRIDLE_NO_MEMORY) == 0 && bridle_cancel_signal() == 0);
    CHECK(bridle_checkpoint(0) == -ENOTSUP);
    CHECK(lrmgettime(&total, &used, &most, &avail, &status) == 1);
    printf("%s %.0f %.0f %ld %ld %ld\n", old.job.id, old.job.cpu_seconds_limit, old.job.wall_seconds_limit,
           (long)old.job.memory_bytes_limit, (long)old.job.pids_limit, most);
    return 0;
  })";

// The parameter is the folder of the libraries that they run with.
class ReleasedPrograms : public testing::TestWithParam<std::string> {
 protected:
  ReleasedPrograms() {
    agent.set_env("release", release_directory());
    agent.set_env("build", build_directory());
    agent.write("questions.c", kQuestions);
    shell(R"(cp -r "$release/lib" released; cp -r "$build/lib" new
             link() { cc -I"$release/include" "$@" -Lreleased -Wl,--as-needed -lbridle -llrm; }
             link -o questions questions.c
             for name in descriptor lrmwarn; do link -o $name "$release/examples/$name.c"; done)");
  }

  std::string shell(const std::string& script) const { return output_of(agent.shell("set -e; " + script)); }
  void use_libraries(const std::string& folder) { agent.set_env("LD_LIBRARY_PATH", agent.path(folder)); }

  Agent agent{{.start = false}};
};

INSTANTIATE_TEST_SUITE_P(Libraries, ReleasedPrograms, testing::Values("released", "new"),
                         [](const auto& tested) { return tested.param; });

TEST_P(ReleasedPrograms, AreAnsweredAndWarnedByTheNewAgent) {
  use_libraries(GetParam());
  EXPECT_THAT(shell("ldd questions"),
              testing::AllOf(testing::HasSubstr(agent.path(GetParam() + "/libbridle.so.1")),
                             testing::HasSubstr(agent.path(GetParam() + "/liblrm.so.1"))));
  agent.start();
  const std::string answers =
      shell("bridle run --cpu-time 10m --wall-time 1h --mem 100M --pids 9 -- ./questions");
  EXPECT_EQ(answers,
            fmt::format("{} 600 3600 {} 9 600", agent.last_record()["id"].get<std::string>(), 100 << 20));
  EXPECT_THAT(shell("bridle run --wall-time 30200ms -- ./descriptor"),
              testing::StartsWith("warned of: time\njob "));
  EXPECT_EQ(shell("bridle run --cpu-time 30200ms -- ./lrmwarn"), "warned of: time");
}

TEST_P(ReleasedPrograms, GetTheWarningThatTheyAskedTheReleasedAgentFor) {
  use_libraries(GetParam());
  agent.write("waiter.c", R"(
    #include <bridle.h>
    #include <signal.h>
    #include <stdio.h>
    #include <unistd.h>
    static void leave(int number) { _exit(6); }
    int main(void) {
      signal(SIGUSR1, leave);
      printf("%d\n", bridle_warn_signal(SIGUSR1, 600, BRIDLE_NO_MEMORY));
      fflush(stdout);
      return sleep(60);
    })");
  shell(R"(cc -I"$release/include" -o waiter waiter.c -Lreleased -lbridle)");
  install_programs(agent, release_directory());
  agent.start();
  const std::string id = agent.detach({"--wall-time", "1h", "--output", "asked", "--", "./waiter"});
  ASSERT_TRUE(eventually([&] { return agent.read("asked") == "0\n"; })) << agent.read("asked");

  EXPECT_EQ(agent.stop(), 0);
  install_programs(agent, build_directory());
  agent.start();
  EXPECT_EQ(agent.record(id)["state"], "running");
  output_of(agent.bridle({"set", id, "--wall-time", "9m"}));
  EXPECT_EQ(agent.await_end(id)["exit_code"], 6);
}

}  // namespace
}  // namespace bridle::test
