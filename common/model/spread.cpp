#include "common/model/spread.h"

#include <algorithm>

namespace bridle {

void Spread::add(TaskFigure task) {
  constexpr size_t kMostKept = 5;
  least = count++ == 0 ? task.value : std::min(least, task.value);
  sum += task.value;
  std::erase_if(highest, [&](const TaskFigure& earlier) { return earlier.index == task.index; });
  highest.insert(std::ranges::upper_bound(highest, task.value, std::greater(), &TaskFigure::value), task);
  highest.resize(std::min(highest.size(), kMostKept));
}

// The last one that is kept is never among them: without it, there is no telling where the others begin.
std::vector<TaskFigure> Spread::outliers(double margin) const {
  constexpr double kFarAbove = 2.5;
  std::vector<TaskFigure> found;
  double rest = sum;
  for (int64_t taken = 1; taken < std::ssize(highest) && taken <= count / 3; ++taken) {
    const double value = highest[taken - 1].value;
    rest -= value;
    const double usual = rest / static_cast<double>(count - taken);
    if (value > usual * kFarAbove && value > usual + margin && value > highest[taken].value * 1.5) {
      found.assign(highest.begin(), highest.begin() + taken);
    }
  }
  return found;
}

}  // namespace bridle
