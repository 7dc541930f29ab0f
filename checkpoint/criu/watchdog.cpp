#include "checkpoint/criu/watchdog.h"

#include <sys/syscall.h>

#include <csignal>
#include <utility>

#include "common/util/files.h"
#include "common/util/process_stat.h"

namespace bridle::checkpoint {
namespace {

constexpr int64_t kExiting = 4;  // the kernel's PF_EXITING
constexpr Duration kWatchdogInterval = std::chrono::milliseconds(500);

// The file reads "NUMBER 0xARGUMENT ...".
bool waits_for_the_dead(pid_t pid) {
  const std::string text = read_file(fmt::format("/proc/{}/syscall", pid)).value_or("");
  const auto call = split(text);
  if (call.size() < 2 || to_number<long>(call[0]) != SYS_wait4) {
    return false;
  }
  const auto awaited = ProcessStat::of(to_number<pid_t>(call[1].substr(2), 16).value_or(0));
  return awaited && (awaited->number(ProcessStat::kFlags) & kExiting) != 0;
}

pid_t find_stuck(pid_t criu) {
  const std::string family =
      fmt::format("{} {}", criu, read_file(fmt::format("/proc/{0}/task/{0}/children", criu)).value_or(""));
  for (const auto word : split(family)) {
    if (const auto pid = to_number<pid_t>(word); pid && waits_for_the_dead(*pid)) {
      return *pid;
    }
  }
  return 0;
}

}  // namespace

void Watchdog::look() {
  if (instant_now() - last_look_ < kWatchdogInterval) {
    return;
  }
  last_look_ = instant_now();
  if (const pid_t stuck = find_stuck(criu_); std::exchange(stuck_, stuck) == stuck && stuck != 0) {
    kill(stuck, SIGKILL);
  }
}

}  // namespace bridle::checkpoint
