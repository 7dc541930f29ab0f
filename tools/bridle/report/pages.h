// The pages that `bridle report` writes.
#pragma once

#include "common/model/attempts.h"
#include "common/proto/messages.h"
#include "tools/bridle/report/html.h"

namespace bridle::cli {

Html job_page(const JobRecord& record, Time now);

// All that a page about a user or the site shows.
struct PeriodFacts {
  std::optional<std::string> user;
  Interval period;
  UsageReport by_user;
  std::vector<UsageRow> by_bank;
  std::vector<UsageRow> by_command;  // only for a user
  std::vector<Time> edges;
  std::vector<UsageRow> by_time;
  std::optional<Cpus> capacity;  // as it is now
  std::vector<ShareRow> shares;
  std::optional<std::string> gap;  // why the cluster's jobs are missing
};

Html period_page(const PeriodFacts& facts);

}  // namespace bridle::cli
