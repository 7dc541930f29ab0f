#pragma once

#include <map>

#include "controller/schedule/load.h"
#include "controller/schedule/site_map.h"

namespace bridle::placing {

// What each user holds of each node, against the totals in that node's settings.
class UserTotals {
 public:
  explicit UserTotals(std::span<const Host> hosts);

  [[nodiscard]] bool has_any() const { return has_any_; }
  // A sign of -1 undoes it.
  void add(const JobRequest& request, HostIndex host, Share share, int sign);
  // The total that keeps the job off the node, beside its owner's others or even `alone`.
  [[nodiscard]] std::optional<std::string> obstacle(const JobRequest& request, HostIndex host,
                                                    bool alone = false) const;

 private:
  std::span<const Host> hosts_;
  bool has_any_ = false;
  std::map<std::pair<HostIndex, uid_t>, Resources> held_;
};

}  // namespace bridle::placing
