#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <array>
#include <cstdint>
#include <string>

#include "common/util/result.h"

namespace bridle {

// The `stat` file of a process or a thread.
class ProcessStat {
 public:
  // Numbered as in proc(5).
  enum Field {
    kParent = 4,
    kTerminal = 7,
    kFlags = 9,
    kMinorFaults = 10,
    kChildMinorFaults = 11,
    kMajorFaults = 12,
    kChildMajorFaults = 13,
    kUserTicks = 14,
    kSystemTicks = 15,
    kThreads = 20,
    kStartTicks = 22,
    kExitCode = 52,
  };

  static Result<ProcessStat> of(pid_t pid);
  static Result<ProcessStat> read(const std::string& path, int directory = AT_FDCWD);

  [[nodiscard]] int64_t number(Field field) const { return numbers_.at(field); }

  std::string name;
  char state = '?';

 private:
  std::array<int64_t, kExitCode + 1> numbers_{};
};

}  // namespace bridle
