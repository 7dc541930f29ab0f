// What taking turns costs, as the gangs' own processes see it.
#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "tests/bench/rows.h"

namespace bridle::test {
namespace {

constexpr int kSliceMilliseconds = 100;

// A time, in milliseconds, during which one gang ran.
struct Stretch {
  double start = 0;
  double end = 0;
  int gang = 0;
};

void add_stretches(const std::string& report, int gang, std::vector<Stretch>& stretches) {
  std::istringstream lines(report);
  for (double start = 0, end = 0; lines >> start >> end;) {
    stretches.push_back({start / std::milli::den, end / std::milli::den, gang});
  }
}

// Joins each gang's stretches until the other gang runs.
std::vector<Stretch> turns_in(std::vector<Stretch> stretches) {
  std::ranges::sort(stretches, {}, &Stretch::start);
  std::vector<Stretch> turns;
  for (const Stretch& stretch : stretches) {
    if (turns.empty() || turns.back().gang != stretch.gang) {
      turns.push_back(stretch);
    }
    turns.back().end = std::max(turns.back().end, stretch.end);
  }
  return turns;
}

std::vector<Stretch> turns_of(const std::pair<std::string, std::string>& reports) {
  std::vector<Stretch> stretches;
  add_stretches(reports.first, 1, stretches);
  add_stretches(reports.second, 2, stretches);
  return turns_in(std::move(stretches));
}

// Two gangs that are both let run can also alternate without ever meeting, which shows as short turns. The
// first turn, and each gang's last, may be short by right.
double count_overlaps(const std::vector<Stretch>& turns) {
  double overlaps = 0;
  for (size_t index = 1; index < turns.size(); ++index) {
    const Stretch& turn = turns[index];
    const bool cut_short = index + 2 < turns.size() && turn.end - turn.start < kSliceMilliseconds / 2.0;
    overlaps += turn.start < turns[index - 1].end || cut_short ? 1 : 0;
  }
  return overlaps;
}

}  // namespace

Figures bench_switch() {
  const Agent agent({.settings = gang_settings(kSliceMilliseconds)});
  const Args command{bench_file("witness"), "stretches", std::to_string(core_count()), "3"};
  const std::vector<Stretch> turns = turns_of(run_two_gangs(agent, command));
  if (turns.size() < 20) {
    throw std::runtime_error(fmt::format("the gangs took only {} turns", turns.size()));
  }
  Samples gaps;
  for (size_t index = 1; index < turns.size(); ++index) {
    gaps.push_back(turns[index].start - turns[index - 1].end);
  }
  Process first = agent.background(command);
  Process second = agent.background(command);
  const double unscheduled = count_overlaps(turns_of({output_of(first.wait()), output_of(second.wait())}));
  return {{fmt::format("Overlaps of two gangs in {} switches", gaps.size()),
           "",
           {count_overlaps(turns)},
           Goal{Goal::kEveryAtMost, 0},
           "both at once",
           {unscheduled}},
          {"Gap at a switch", "ms", gaps, Goal{Goal::kMedianAtMost, 2}}};
}

Figures bench_gangs() {
  const Agent agent({.settings = gang_settings(kSliceMilliseconds)});
  const Args command{bench_file("witness"), "stretches", std::to_string(core_count()), "2"};
  const auto excess = [&] {
    const double in_sequence = milliseconds_for([&] {
      output_of(agent.run(command));
      output_of(agent.run(command));
    });
    return 100 * (milliseconds_for([&] { run_two_gangs(agent, command); }) / in_sequence - 1);
  };
  return {
      {"Two gangs' time over running back to back", "%", repeat(3, excess), Goal{Goal::kMedianAtMost, 5}}};
}

}  // namespace bridle::test
