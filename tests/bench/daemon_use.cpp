#include "tests/bench/daemon_use.h"

#include <fmt/format.h>

#include <ctime>
#include <filesystem>
#include <numeric>

#include "common/util/files.h"
#include "tests/support/checked.h"

namespace bridle::test {
namespace {

double memory_sum(pid_t pid, std::string_view key) {
  const std::string rollup = checked(read_file(fmt::format("/proc/{}/smaps_rollup", pid)));
  return static_cast<double>(keyed_number(rollup, key).value());
}

}  // namespace

double pss_kibibytes(pid_t pid) { return memory_sum(pid, "Pss:"); }

double anonymous_kibibytes(pid_t pid) { return memory_sum(pid, "Anonymous:"); }

double cpu_seconds(pid_t pid) {
  clockid_t clock = 0;
  timespec used{};
  if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &used) != 0) {
    throw std::runtime_error(fmt::format("cannot read the CPU time of process {}", pid));
  }
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

double descriptor_count(pid_t pid) {
  const std::filesystem::directory_iterator entries(fmt::format("/proc/{}/fd", pid));
  return static_cast<double>(std::distance(begin(entries), end(entries)));
}

double sum_over(const std::vector<pid_t>& pids, double (*use)(pid_t)) {
  return std::transform_reduce(pids.begin(), pids.end(), 0.0, std::plus(), use);
}

}  // namespace bridle::test
