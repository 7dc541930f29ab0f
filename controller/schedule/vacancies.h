#pragma once

#include <map>
#include <set>

#include "controller/schedule/load.h"
#include "controller/schedule/site_map.h"

namespace bridle::placing {

// Sorts each group's nodes by the room that they have, so that placing a job does not mean looking at them
// all.
class Vacancies {
 public:
  struct Grade {
    int64_t free_slots = 0;
    int64_t spare_slots = std::numeric_limits<int64_t>::min();
    bool is_idle = false;
    bool has_free_gpus = false;
    bool is_promised = false;

    auto operator<=>(const Grade&) const = default;
  };
  using Bucket = std::set<std::pair<int64_t, HostIndex>>;  // by free memory

  explicit Vacancies(const SiteMap& map)
      : map_(map), buckets_(map.groups().size()), filed_(map.host_count()) {}

  void file(HostIndex host, const Load& load, bool is_promised) {
    auto& buckets = buckets_[map_.group_of(host)];
    if (const auto& former = filed_[host]) {
      Bucket& bucket = former->bucket->second;
      free_slots_ -= std::max<int64_t>(former->bucket->first.free_slots, 0);
      bucket.erase(former->entry);
      if (bucket.empty()) {
        buckets.erase(former->bucket);
      }
    }
    const auto bucket = buckets
                            .try_emplace({load.free_slots(), load.spare_slots(), load.is_idle(),
                                          load.has_free_gpus(), is_promised})
                            .first;
    free_slots_ += std::max<int64_t>(load.free_slots(), 0);
    filed_[host] = {bucket,
                    bucket->second.emplace_hint(bucket->second.end(), load.spare().memory.count, host)};
  }
  [[nodiscard]] const std::map<Grade, Bucket>& in(GroupIndex group) const { return buckets_[group]; }
  [[nodiscard]] int64_t free_slots() const { return free_slots_; }

 private:
  struct Filed {
    std::map<Grade, Bucket>::iterator bucket;
    Bucket::iterator entry;
  };

  const SiteMap& map_;
  std::vector<std::map<Grade, Bucket>> buckets_;
  std::vector<std::optional<Filed>> filed_;
  int64_t free_slots_ = 0;
};

}  // namespace bridle::placing
