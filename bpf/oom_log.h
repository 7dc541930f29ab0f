#pragma once

#include <string>
#include <vector>

#include "common/model/usage.h"
#include "common/util/handles.h"

namespace bridle {

struct OomKill {
  ProcessUsage victim;
  std::optional<std::string> memory_cgroup;  // the kernel leaves it out when kills come fast
};

// Follows the OOM killer in the kernel's log, from now on. It finds nothing where the log cannot be read.
class OomLog {
 public:
  OomLog();

  // The kills since the last call, oldest first. One kill may be reported twice, with different details.
  std::vector<OomKill> read_new();

 private:
  Fd log_;
};

}  // namespace bridle
