#pragma once

#include <unordered_map>

#include "controller/schedule/packing.h"

namespace bridle::placing {

// What a pass has learnt of jobs that need the same room on the same nodes, so that a long queue does not
// search the cluster for each job. Room only shrinks in a pass, so an entry holds to its end.
class FitCache {
 public:
  struct Entry {
    std::optional<Time> fails_from;  // for jobs that last until then
    std::optional<std::string> shortage;
  };

  explicit FitCache(const Board& board);

  // Of a queued job. It is good until the next call.
  const Result<std::vector<Pool>>& pools_of(const JobRequest& request);

  // Null for a job whose choice of nodes is its own.
  Entry* about(const JobRequest& request, const Pool& pool);
  [[nodiscard]] bool is_worth_trying(const JobRequest& request, const Entry* cached) const;
  void learn_of_failure(const JobRequest& request, Entry* cached);
  // Empty if there is room but for promises, or if too many have been counted.
  std::string shortage_of(const JobRequest& request, const Pool& pool, Entry* cached);

 private:
  const Board& board_;
  bool treats_users_alike_ = false;
  std::unordered_map<std::string, Result<std::vector<Pool>>> surveys_;
  Result<std::vector<Pool>> own_survey_;
  std::unordered_map<std::string, Entry> entries_;
  std::string key_;
  int failures_ = 0;
  int shortages_counted_ = 0;
};

}  // namespace bridle::placing
