// What the agent costs in memory, and how soon it is back after a crash.
#include <fmt/format.h>

#include "common/util/files.h"
#include "tests/bench/daemon_use.h"
#include "tests/bench/rows.h"

namespace bridle::test {
namespace {

constexpr size_t kLiveJobs = 1000;

}  // namespace

Figures bench_idle() {
  const auto after_one_job = [] {
    const Agent agent;
    output_of(agent.bridle({"run", "--mem", "100M", "true"}));
    return pss_kibibytes(agent.pid()) / 1024;
  };
  return {{"PSS of the idle agent", "MiB", repeat(5, after_one_job), Goal{Goal::kEveryAtMost, 10}}};
}

Figures bench_many_jobs() {
  Agent agent;
  const auto start_job = [&] {
    agent.detach(
        {"--mem", "100M", "--cpu-time", "1h", "--wall-time", "1h", "--output", "/dev/null", "sleep", "600"});
  };
  start_job();
  const double with_one = pss_kibibytes(agent.pid());
  for (size_t count = 1; count < kLiveJobs; ++count) {
    start_job();
  }
  const double for_each = (pss_kibibytes(agent.pid()) - with_one) / (kLiveJobs - 1);

  const auto take_up = [&] {
    agent.crash();
    const double elapsed = milliseconds_for([&] { agent.start(); });
    if (const size_t count = split(agent.bridle({"ls", "--quiet"}).out).size(); count != kLiveJobs) {
      throw std::runtime_error(fmt::format("the agent took up only {} jobs", count));
    }
    return elapsed;
  };
  return {
      {"PSS of the agent for each further job", "KiB", {for_each}, Goal{Goal::kEveryAtMost, 50}},
      {"Restart until 1,000 live jobs are listed", "ms", repeat(5, take_up), Goal{Goal::kEveryAtMost, 1000}}};
}

}  // namespace bridle::test
