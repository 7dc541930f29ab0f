#pragma once

#include "common/proto/messages.h"

namespace bridle::cli {

struct Snapshot {
  Instant at;
  Overview host;
  std::vector<JobRecord> jobs;
};

struct ScreenSize {
  size_t columns = 0;
  size_t lines = 0;
};

// Printable lines. The busiest jobs and users come first, and the rest are left out if they do not fit.
std::vector<std::string> top_lines(const Snapshot& before, const Snapshot& now,
                                   std::optional<ScreenSize> screen);
bool is_heading(std::string_view line);

double utilization_between(const Snapshot& before, const Snapshot& now);

}  // namespace bridle::cli
