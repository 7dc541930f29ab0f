// Usage from this node's agent and from its controller, as one.
#pragma once

#include "common/model/attempts.h"
#include "common/proto/messages.h"
#include "tools/bridle/command.h"
#include "tools/client/client.h"

namespace bridle::cli {

// From --since, --until and --user.
Result<UsageRequest> usage_period(const Invocation& invocation);

class UsageSource {
 public:
  // Rows by time are in order, and have the index of their edge as their key. Others have the most CPU time
  // first.
  Result<UsageReport> sum(UsageRequest request);
  // From the later of `since` and the first record, to the earlier of `until` and now.
  Result<Interval> extent(const UsageRequest& request);
  // Likewise by day or month, in the caller's time zone. Keys are like "2031-05-04" and "2031-05".
  Result<UsageReport> sum_by_date(UsageRequest request);

  // Why the cluster's jobs are missing, if they are.
  [[nodiscard]] const std::optional<std::string>& gap() const { return gap_; }

 private:
  Client client_;
  std::optional<std::string> gap_;
};

// The start of each day or month that the period touches.
std::vector<Time> calendar_edges(Interval period, UsageGrouping by);
std::string date_of(Time time, UsageGrouping by = UsageGrouping::kDay);

}  // namespace bridle::cli
