#pragma once

#include <array>

#include "common/util/result.h"
#include "common/util/units.h"

namespace bridle {

// The whole host, from /proc.
struct HostActivity {
  int64_t cpus = 1;
  std::array<double, 3> load_averages{};  // over 1, 5 and 15 minutes
  int64_t load = 0;                       // now, without the reader
  int64_t busy_ticks = 0;
  int64_t all_ticks = 0;
};
Result<HostActivity> read_host_activity();

struct HostMemory {
  Bytes total;
  Bytes available;
};
Result<HostMemory> read_host_memory();

}  // namespace bridle
