#pragma once

#include <queue>

#include "controller/schedule/packing.h"

namespace bridle::placing {

// Promises the first job that must wait a start, by the time limits of those that run. Others may then go
// ahead only where they do not delay it. For the jobs behind it, it estimates a start.
class Backfill {
 public:
  // The job that is first for some nodes, and the queue behind it.
  struct Line {
    struct Release {
      Time time;
      Resources amount;
      bool operator>(const Release& other) const { return time > other.time; }
    };

    const JobRequest* first = nullptr;
    std::optional<Time> promised;
    // All the nodes' room as one heap, once the jobs so far have started.
    Time cursor;
    Resources spare;
    std::priority_queue<Release, std::vector<Release>, std::greater<>> releases;
  };

  explicit Backfill(Board& board) : board_(board), lines_by_group_(board.map.groups().size()) {}

  // Null unless it is first for some of the pool's nodes, and could have them.
  const Line* promise(const JobRequest& request, const Pool& pool);
  [[nodiscard]] Line* line_for(const Reach& reach) const;
  [[nodiscard]] bool has_line_everywhere() const { return std::ranges::count(lines_by_group_, nullptr) == 0; }
  [[nodiscard]] bool has_lines_for(const Reach& reach) const {
    return std::ranges::all_of(reach.groups,
                               [this](GroupIndex group) { return lines_by_group_[group] != nullptr; });
  }
  [[nodiscard]] size_t line_count() const { return lines_.size(); }
  // For a job that has gone ahead.
  void make_allowance_for(const JobRequest& request, const Reach& reach);
  // Puts the job at the end of its line.
  std::optional<Time> estimate(const JobRequest& request, const Reach& reach);

 private:
  Board& board_;
  std::deque<Line> lines_;
  std::vector<Line*> lines_by_group_;
  int attempts_ = 0;
};

}  // namespace bridle::placing
