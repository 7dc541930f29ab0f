// A job's efficiency and advice, in words.
#pragma once

#include <string>
#include <vector>

#include "common/model/efficiency.h"

namespace bridle {

// "42%", "<1%", or "-" if it is unknown.
std::string format_percent(std::optional<double> share);

struct EfficiencyLine {
  std::string label;  // "Memory"
  double share = 0;
  std::string detail;  // "3M of 4G at its peak"
};
// For each figure that is known.
std::vector<EfficiencyLine> efficiency_lines(const JobRecord& record);

// What kept it from using more CPU time. Empty for a job that nothing held back.
std::string cpu_verdict_text(const JobRecord& record);

// A figure of an array's tasks.
struct SpreadLine {
  std::string name;  // in JSON
  std::string label;
  Spread spread;
  std::vector<TaskFigure> outliers;
  std::string (*format)(double value);
};
std::vector<SpreadLine> spread_lines(const ArrayStatus& array);
// "c12_7 (1h), c12_9 (50m)"
std::string outliers_text(const JobId& array, const SpreadLine& line);

// All of that and the advice, as printable lines to follow `summary`.
std::vector<std::string> efficiency_summary(const JobRecord& record);

}  // namespace bridle
