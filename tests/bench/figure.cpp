#include "tests/bench/figure.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>
#include <cmath>

namespace bridle::test {
namespace {

constexpr std::string_view kColumns = "{:<17} {:<44} {:>10} {:>17}  {:<19} {:<6} {}";

bool is_met(const Goal& goal, const Samples& samples) {
  if (goal.kind == Goal::kMedianAtLeast) {
    return median(samples) >= goal.bound;
  }
  return (goal.kind == Goal::kMedianAtMost ? median(samples) : std::ranges::max(samples)) <= goal.bound;
}

std::string goal_text(const Goal& goal) {
  return fmt::format("{} {} {}", goal.kind == Goal::kEveryAtMost ? "each" : "median",
                     goal.kind == Goal::kMedianAtLeast ? ">=" : "<=", goal.bound);
}

std::string rounded(double value) {
  const double size = std::abs(value);
  return fmt::format("{:.{}f}", value, size >= 100 || size == 0 ? 0 : size >= 10 ? 1 : 2);
}

}  // namespace

double median(Samples samples) {
  std::ranges::sort(samples);
  return (samples.at((samples.size() - 1) / 2) + samples.at(samples.size() / 2)) / 2;
}

double milliseconds_for(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

Samples repeat(int times, const std::function<double()>& measure) {
  Samples samples(times);
  std::generate(samples.begin(), samples.end(), measure);
  return samples;
}

Samples ratios(const Samples& samples, const Samples& bases) {
  Samples quotients;
  std::ranges::transform(samples, bases, std::back_inserter(quotients), std::divides());
  return quotients;
}

Samples percent_over(const Samples& samples, const Samples& bases) {
  Samples excesses = ratios(samples, bases);
  std::ranges::transform(excesses, excesses.begin(), [](double ratio) { return 100 * (ratio - 1); });
  return excesses;
}

std::string table_heading() {
  return fmt::format(kColumns, "ROW", "FIGURE", "MEDIAN", "RANGE", "GOAL", "MET", "WITHOUT BRIDLE");
}

std::string table_line(const std::string& row, const Figure& figure) {
  const std::string middle = rounded(median(figure.samples)) + " " + figure.unit;
  const auto [least, most] = std::ranges::minmax(figure.samples);
  const std::string floor = figure.floor.empty() ? "-"
                                                 : fmt::format("{} {} ({})", rounded(median(figure.floor)),
                                                               figure.unit, figure.floor_what);
  const auto& goal = figure.goal;
  const char* verdict = goal && is_met(*goal, figure.samples) ? "yes" : "NO";
  return fmt::format(kColumns, row, figure.what, middle, rounded(least) + " to " + rounded(most),
                     goal ? goal_text(*goal) : "-", goal ? verdict : "-", floor);
}

Json figure_json(const std::string& row, const Figure& figure) {
  const auto& goal = figure.goal;
  return {
      {"row", row},
      {"figure", figure.what},
      {"unit", figure.unit},
      {"samples", figure.samples.size()},
      {"median", median(figure.samples)},
      {"min", std::ranges::min(figure.samples)},
      {"max", std::ranges::max(figure.samples)},
      {"goal", goal ? Json(goal_text(*goal)) : Json()},
      {"met", goal ? Json(is_met(*goal, figure.samples)) : Json()},
      {"floor",
       figure.floor.empty() ? Json() : Json{{"what", figure.floor_what}, {"median", median(figure.floor)}}}};
}

int core_count() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof(allowed), &allowed);
  return CPU_COUNT(&allowed);
}

std::string bench_file(const std::string& name) { return build_directory() / "tests/bench" / name; }

std::string gang_settings(int slice_milliseconds) {
  return fmt::format("[node]\ncpus = {}\n[gang]\nslice = \"{}ms\"\n", core_count(), slice_milliseconds);
}

std::pair<std::string, std::string> run_two_gangs(const Agent& agent, const Args& command) {
  const auto start = [&](const std::string& output) {
    return agent.detach(
        join({"--gang", "--slots", std::to_string(core_count()), "--output", output, "--"}, command));
  };
  for (const std::string& id : {start("first.out"), start("second.out")}) {
    output_of(agent.bridle({"wait", id}));
  }
  return {agent.read("first.out"), agent.read("second.out")};
}

}  // namespace bridle::test
