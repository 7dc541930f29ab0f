// How closely limits hold, and how well a peak is seen.
#include <fmt/format.h>

#include <cmath>

#include "tests/bench/rows.h"

namespace bridle::test {
namespace {

constexpr int kLimitRounds = 15;
constexpr double kLimitMilliseconds = 300;
constexpr Goal kOvershootGoal{Goal::kEveryAtMost, 20};

double time_command(const Sandbox& sandbox, const Args& command, int status) {
  Outcome outcome;
  const double elapsed = milliseconds_for([&] { outcome = sandbox.run(command); });
  if (outcome.status != status) {
    throw std::runtime_error(fmt::format("{} exited with {}: {}", command[0], outcome.status, outcome.err));
  }
  return elapsed;
}

}  // namespace

Figures bench_cpu_time() {
  const Agent agent;
  const int cores = core_count();
  const auto overshoot = [&] {
    time_command(
        agent,
        {"bridle", "run", "--grace", "0", "--cpu-time", fmt::format("{}ms", kLimitMilliseconds * cores),
         "payload", "fork", std::to_string(cores), "spin", "60"},
        124);
    return agent.last_record()["cpu_seconds"].get<double>() * std::milli::den / cores - kLimitMilliseconds;
  };
  return {{"CPU time past the limit, for each core", "ms", repeat(kLimitRounds, overshoot), kOvershootGoal}};
}

Figures bench_wall_time() {
  const Agent agent;
  const Args busy{"payload", "threads", std::to_string(core_count()), "spin", "60"};
  const std::string limit = fmt::format("{}s", kLimitMilliseconds / std::milli::den);
  Figure job{.what = "Wall time past the limit", .unit = "ms", .goal = kOvershootGoal};
  Figure command{.what = "The same for all of `bridle run`", .unit = "ms", .floor_what = "timeout"};
  const auto overshoot_under = [&](const Args& limiter) {
    return time_command(agent, join(limiter, busy), 124) - kLimitMilliseconds;
  };
  for (int round = 0; round < kLimitRounds; ++round) {
    command.samples.push_back(overshoot_under({"bridle", "run", "--grace", "0", "--wall-time", limit}));
    job.samples.push_back(agent.last_record()["wall_seconds"].get<double>() * std::milli::den -
                          kLimitMilliseconds);
    command.floor.push_back(overshoot_under({"timeout", limit}));
  }
  return {job, command};
}

Figures bench_spike() {
  constexpr int kSpikeMebibytes = 300;
  const Agent agent;
  const auto error = [&] {
    output_of(agent.bridle({"run", "payload", "touch", std::to_string(kSpikeMebibytes), "free"}));
    const double peak = agent.last_record()["peak_memory_bytes"];
    return 100 * std::abs(peak / (kSpikeMebibytes << 20) - 1);
  };
  return {{"Error in the peak of a 300 MiB spike", "%", repeat(20, error), Goal{Goal::kEveryAtMost, 5}}};
}

}  // namespace bridle::test
