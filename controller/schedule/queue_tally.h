// What the jobs of each queue hold, against its cumulative limits.
#pragma once

#include <map>

#include "controller/schedule/schedule.h"

namespace bridle::placing {

class QueueTally {
 public:
  void take(const Queue& queue, const JobRequest& request);
  // The limit that the job would pass: "queue debug allows each user 2 jobs at once (user_jobs)"
  [[nodiscard]] std::optional<std::string> obstacle(const Queue& queue, const JobRequest& request) const;

 private:
  using Holder = std::pair<const Queue*, std::optional<uid_t>>;  // with no user, all of them

  [[nodiscard]] CumulativeLimits with(const Holder& holder, const JobRequest& request) const;

  std::map<Holder, CumulativeLimits> held_;
};

}  // namespace bridle::placing
