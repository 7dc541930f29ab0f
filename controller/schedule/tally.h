#pragma once

#include <map>

#include "controller/schedule/site_map.h"

namespace bridle::placing {

// What jobs hold of each domain and region, against its cumulative limits.
class Tally {
 public:
  explicit Tally(const SiteMap& map);

  // A sign of -1 undoes it.
  void add(const JobRequest& request, const HostList& hosts, int sign) { count(held_, request, hosts, sign); }
  [[nodiscard]] bool has_limits() const { return has_limits_; }
  // For a job that has been promised a start, so that those behind it leave it its part.
  void keep_for(const JobRequest& request, const HostList& hosts) { count(kept_, request, hosts, 1); }
  // How many of the zone's nodes the job may take. With `outlasts_promises`, it must leave what is kept.
  [[nodiscard]] int64_t allowance(ZoneIndex zone, const JobRequest& request, bool outlasts_promises) const {
    return tightest(zone, request, outlasts_promises).nodes;
  }
  // The limit that sets the allowance: "region gpu allows each user 2 jobs at once (user_jobs)"
  [[nodiscard]] std::string limit_on(ZoneIndex zone, const JobRequest& request, bool outlasts_promises) const;

 private:
  enum class Measure { kJobs, kNodes, kSlots };
  struct Held {
    int64_t jobs = 0;
    int64_t nodes = 0;
    Cpus slots;
  };
  struct Bound {
    int64_t nodes = kUnlimitedCount;
    Measure measure = Measure::kJobs;
    bool each_user = false;
  };

  // With no user, it is for all of them.
  using Holdings = std::map<std::pair<ZoneIndex, std::optional<uid_t>>, Held>;

  void count(Holdings& holdings, const JobRequest& request, const HostList& hosts, int sign) const;
  [[nodiscard]] Bound tightest(ZoneIndex zone, const JobRequest& request, bool outlasts_promises) const;

  const SiteMap& map_;
  bool has_limits_ = false;
  Holdings held_;
  Holdings kept_;
};

}  // namespace bridle::placing
