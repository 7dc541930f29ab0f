#include "tools/bridle/views/charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "common/text/unit_text.h"

namespace bridle::cli {
namespace {

constexpr int kChartColumns = 60;
constexpr int kChartRows = 4;

// Each column is the highest that falls in it, so that a spike shows.
std::vector<double> columns_of(Time start, const std::vector<Stretch>& stretches) {
  std::vector<double> columns(kChartColumns);
  const double span = std::max(to_seconds(stretches.back().end - start), 1e-6);
  int first = 0;
  for (const auto& [end, value] : stretches) {
    const int last = std::clamp(static_cast<int>(std::lround(to_seconds(end - start) / span * kChartColumns)),
                                0, kChartColumns);
    for (int column = std::min(first, kChartColumns - 1);
         column < std::min(std::max(last, first + 1), kChartColumns); ++column) {
      columns[column] = std::max(columns[column], value);
    }
    first = last;
  }
  return columns;
}

std::string chart(std::string_view title, const std::vector<double>& columns,
                  const std::function<std::string(double)>& label) {
  const double highest = *std::max_element(columns.begin(), columns.end());
  std::string text;
  for (int row = kChartRows - 1; row >= 0; --row) {
    std::string marks;
    for (const double value : columns) {
      const double fill = highest > 0 ? value / highest * kChartRows - row : 0;
      marks += fill > 0.75 ? '#' : fill > 0.25 ? ':' : ' ';
    }
    const bool top = row == kChartRows - 1;
    marks.erase(marks.find_last_not_of(' ') + 1);
    text += fmt::format("  {:<7}{:>6} |{}\n", top ? title : "",
                        top        ? label(highest)
                        : row == 0 ? "0"
                                   : "",
                        marks);
  }
  return text;
}

}  // namespace

std::string bar(double share, size_t width) {
  const double whole = std::isnan(share) ? 0 : std::clamp(share, 0.0, 1.0);
  std::string marks(static_cast<size_t>(std::lround(whole * static_cast<double>(width))), '#');
  if (share > 1.05) {
    marks.back() = '+';
  }
  return fmt::format("[{:<{}}]", marks, width);
}

HistorySeries history_series(const JobRecord& record) {
  if (record.history.empty() || !record.started_at) {
    return {};
  }
  HistorySeries series{std::min(*record.started_at, record.history.front().time)};
  UsagePoint before{.time = series.start, .memory = Bytes()};
  for (UsagePoint point : record.history) {
    const Duration length = point.time - before.time;
    point.memory = point.memory ? point.memory : before.memory;
    series.cpus.push_back(
        {point.time,
         length > Duration(0) ? std::max(to_seconds(point.cpu - before.cpu), 0.0) / to_seconds(length) : 0});
    series.memory.push_back({point.time, as_real(*point.memory)});
    before = point;
  }
  series.memory.resize(record.history.front().memory ? series.memory.size() : 0);
  return series;
}

std::string history_charts(const JobRecord& record) {
  const auto [start, cpus, memory] = history_series(record);
  if (cpus.empty()) {
    return "";
  }
  return "\nOver time:\n" +
         chart("CPUs", columns_of(start, cpus), [](double rate) { return fmt::format("{:.2f}", rate); }) +
         (!memory.empty() ? chart("Memory", columns_of(start, memory),
                                  [](double bytes) { return format_size({static_cast<int64_t>(bytes)}); })
                          : "") +
         fmt::format("{:17}0{:>{}}\n", "", format_duration(cpus.back().end - start), kChartColumns - 1);
}

}  // namespace bridle::cli
