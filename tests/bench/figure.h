#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/agent.h"

namespace bridle::test {

using Samples = std::vector<double>;

struct Goal {
  enum Kind { kEveryAtMost, kMedianAtMost, kMedianAtLeast };
  Kind kind = kEveryAtMost;
  double bound = 0;
};

// One line of the results.
struct Figure {
  std::string what;
  std::string unit;
  Samples samples;
  std::optional<Goal> goal;
  std::string floor_what;  // the same work without Bridle
  Samples floor;
};
using Figures = std::vector<Figure>;

double median(Samples samples);
double milliseconds_for(const std::function<void()>& work);
Samples repeat(int times, const std::function<double()>& measure);
// Of each sample to the one in the same place.
Samples ratios(const Samples& samples, const Samples& bases);
Samples percent_over(const Samples& samples, const Samples& bases);

std::string table_heading();
std::string table_line(const std::string& row, const Figure& figure);
Json figure_json(const std::string& row, const Figure& figure);

// How many cores this program may use.
int core_count();
// A file that the build leaves beside this program.
std::string bench_file(const std::string& name);
// Settings for an agent whose gangs take turns of this length.
std::string gang_settings(int slice_milliseconds);
// Starts two gangs that each need every core, and returns their output once both have succeeded.
std::pair<std::string, std::string> run_two_gangs(const Agent& agent, const Args& command);

}  // namespace bridle::test
