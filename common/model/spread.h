// How a figure varies over an array's tasks. It is kept up as they end, in constant space.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "common/util/fields.h"
#include "common/util/units.h"

namespace bridle {

struct TaskFigure {
  int64_t index = 0;
  double value = 0;
  BRIDLE_FIELDS(index, value);
};

struct Spread {
  int64_t count = 0;
  double sum = 0;
  double least = 0;
  std::vector<TaskFigure> highest;  // a few, the highest first

  void add(TaskFigure task);
  [[nodiscard]] double mean() const { return count > 0 ? sum / static_cast<double>(count) : 0; }
  [[nodiscard]] double most() const { return highest.empty() ? 0 : highest.front().value; }
  // The few tasks that are far above the mean of all the others, and by at least `margin`.
  [[nodiscard]] std::vector<TaskFigure> outliers(double margin) const;
  BRIDLE_FIELDS(count, sum, least, highest);
};

// Of the tasks that have run to an end, and were not cancelled. Times are in seconds.
struct TaskUsage {
  Spread wall;
  Spread cpu;
  Spread peak_memory;
  double cpu_wait = 0;
  Spread gpu_utilization;
  std::optional<Bytes> largest_working_set;
  int64_t out_of_memory = 0;
  int64_t out_of_time = 0;
  BRIDLE_FIELDS(wall, cpu, peak_memory, cpu_wait, gpu_utilization, largest_working_set, out_of_memory,
                out_of_time);
};

}  // namespace bridle
