#include "checkpoint/criu/freeze_guard.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <tuple>
#include <utility>

#include "common/util/cgroup_files.h"
#include "common/util/files.h"
#include "common/util/process_stat.h"
#include "common/util/units.h"

namespace bridle::checkpoint {
namespace {

// After that, CRIU has its try whatever the job is doing.
constexpr Duration kFreezePatience = std::chrono::seconds(3);
constexpr Duration kFreezeLook = std::chrono::microseconds(500);

bool shares_its_parents_memory(pid_t pid) {
  const auto stat = ProcessStat::of(pid);
  return stat && syscall(SYS_kcmp, pid, stat->number(ProcessStat::kParent), KCMP_VM, 0, 0) == 0;
}

}  // namespace

FreezeGuard::FreezeGuard(std::string cgroup)
    : cgroup_(std::move(cgroup)), is_ours_(trim(read_file(cgroup_ + "/cgroup.freeze").value_or("")) == "0") {
  const Instant deadline = instant_now() + kFreezePatience;
  for (Duration respite = kFreezeLook; is_ours_ && instant_now() < deadline; respite += kFreezeLook) {
    set_frozen(true);
    while (!cgroup_reports(cgroup_, "frozen") && instant_now() < deadline) {
      std::this_thread::sleep_for(kFreezeLook);
    }
    if (std::ranges::none_of(cgroup_processes(cgroup_), shares_its_parents_memory)) {
      return;
    }
    set_frozen(false);
    std::this_thread::sleep_for(respite);
  }
}

FreezeGuard::~FreezeGuard() {
  if (is_ours_) {
    set_frozen(false);
  }
}

bool FreezeGuard::is_reached() const { return cgroup_reports(cgroup_, "frozen"); }

void FreezeGuard::set_frozen(bool frozen) const {
  std::ignore = write_control(cgroup_ + "/cgroup.freeze", frozen ? "1" : "0");
}

}  // namespace bridle::checkpoint
