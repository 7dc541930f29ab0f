// What the login policy costs a host whose users keep within it.
#include <fmt/format.h>

#include <thread>

#include "common/util/files.h"
#include "tests/bench/daemon_use.h"
#include "tests/bench/rows.h"

namespace bridle::test {
namespace {

// A user of these rows alone.
constexpr uid_t kWatchedUser = 61201;

// Every kind of use is watched, and none can reach its trigger.
std::string lenient_login_rule() {
  return fmt::format(
      "[login]\nuids = '{}'\ncpus = 8000\nmemory = '100T'\nio_rate = '100T'\nprocess_cpu_time = '1d'\n",
      kWatchedUser);
}

double small_build_milliseconds(const Sandbox& sandbox) {
  sandbox.write("unit.c", "int unit(void) { return 0; }\n");
  return milliseconds_for([&] {
    output_of(sandbox.shell("for i in $(seq 40); do cc -c unit.c -o $i.o || exit; done",
                            {.user = User{kWatchedUser}}));
  });
}

}  // namespace

Figures bench_watch() {
  const Agent agent({.settings = lenient_login_rule()});
  Process sleepers = agent.background({"payload", "storm", "5000", "hold"},
                                      {.user = User{kWatchedUser}, .timeout = Seconds(300)});
  sleepers.await_output("\n");
  if (trim(sleepers.out()) != "forked 5000") {
    throw std::runtime_error(fmt::format("the host did not allow 5000 processes ({})", trim(sleepers.out())));
  }
  const double before = cpu_seconds(agent.pid());
  const double elapsed = milliseconds_for([] { std::this_thread::sleep_for(Seconds(30)); }) / 1000;
  const double percent = 100 * (cpu_seconds(agent.pid()) - before) / elapsed;
  return {{"Share of a core to watch 5,000 processes", "%", {percent}, Goal{Goal::kEveryAtMost, 0.3}}};
}

Figures bench_hooks() {
  const auto bare = [] { return small_build_milliseconds(Sandbox()); };
  const auto watched = [] { return small_build_milliseconds(Agent({.settings = lenient_login_rule()})); };
  Figure time{.what = "A build of 40 small files under [login]", .unit = "ms", .floor_what = "no agent"};
  Figure cost{.what = "How much slower that is", .unit = "%", .goal = Goal{Goal::kMedianAtMost, 2}};
  bare();
  // The host's speed drifts. So the pairs are short and many, and the two take turns at going first.
  for (int round = 0; round < 60; ++round) {
    if (round % 2 == 0) {
      time.floor.push_back(bare());
    }
    time.samples.push_back(watched());
    if (round % 2 == 1) {
      time.floor.push_back(bare());
    }
    cost.samples.push_back(100 * (time.samples.back() / time.floor.back() - 1));
  }
  return {time, cost};
}

}  // namespace bridle::test
