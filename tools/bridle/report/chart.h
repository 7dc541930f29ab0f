// A chart over time. Its shapes stretch to any width, and its labels are ordinary text, so they stay legible.
#pragma once

#include "common/model/attempts.h"
#include "tools/bridle/report/html.h"
#include "tools/bridle/views/charts.h"

namespace bridle::cli {

struct Series {
  std::string label;
  std::string style;  // "used", or "held" for one that lies behind
  std::vector<Stretch> stretches;
};

struct Mark {
  Time time;
  int number = 0;
  bool is_save = false;
};

struct Chart {
  std::string title;
  Interval period;
  std::vector<Series> series;  // from the back to the front
  std::optional<double> limit;
  std::string limit_label;
  bool is_in_bytes = false;
  std::vector<Interval> pauses;
  std::vector<Mark> marks;
};

Html draw(const Chart& chart);
Html badge(const Mark& mark);

}  // namespace bridle::cli
