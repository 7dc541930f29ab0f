#pragma once

#include <map>

#include "controller/schedule/site_map.h"

namespace bridle::placing {

// What jobs hold of each domain and region, against its cumulative limits.
class Tally {
 public:
  explicit Tally(const SiteMap& map);

  // A sign of -1 undoes it.
  void add(const Claim& claim, const HostList& hosts, int sign);
  // How many of the zone's nodes the job may take.
  [[nodiscard]] int64_t allowance(ZoneIndex zone, const Claim& claim) const {
    return tightest(zone, claim).nodes;
  }
  // The limit that sets the allowance: "region gpu allows each user 2 jobs at once (user_jobs)"
  [[nodiscard]] std::string limit_on(ZoneIndex zone, const Claim& claim) const;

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

  [[nodiscard]] Bound tightest(ZoneIndex zone, const Claim& claim) const;

  const SiteMap& map_;
  std::vector<Held> in_all_;
  std::map<std::pair<ZoneIndex, uid_t>, Held> by_user_;
};

}  // namespace bridle::placing
