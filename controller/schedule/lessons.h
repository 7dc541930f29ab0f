#pragma once

#include <unordered_map>

#include "controller/schedule/packing.h"

namespace bridle::placing {

// What a pass has learnt of jobs that need the same room on the same nodes, so that a long queue does not
// search the cluster for each job. Room only shrinks in a pass, so a lesson holds to its end.
class Lessons {
 public:
  struct Lesson {
    std::optional<Time> fails_from;  // for jobs that last until then
    std::optional<std::string> shortage;
  };

  explicit Lessons(const Board& board);

  // Of a queued job. It is good until the next call.
  const Result<std::vector<Pool>>& pools_of(const Claim& claim);

  // Null for a job whose choice of nodes is its own.
  Lesson* about(const Claim& claim, const Pool& pool);
  [[nodiscard]] bool is_worth_trying(const Claim& claim, const Lesson* lesson) const;
  void learn_of_failure(const Claim& claim, Lesson* lesson);
  // Empty if there is room but for promises, or if too many have been counted.
  std::string shortage_of(const Claim& claim, const Pool& pool, Lesson* lesson);

 private:
  const Board& board_;
  bool treats_users_alike_ = false;
  std::unordered_map<std::string, Result<std::vector<Pool>>> surveys_;
  Result<std::vector<Pool>> own_survey_;
  std::unordered_map<std::string, Lesson> lessons_;
  std::string key_;
  int failures_ = 0;
  int shortages_counted_ = 0;
};

}  // namespace bridle::placing
