#include "checkpoint/standstill.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <tuple>
#include <utility>

#include "common/base/cgroup_files.h"
#include "common/base/files.h"
#include "common/base/process_stat.h"
#include "common/base/units.h"

namespace bridle::checkpoint {
namespace {

// After that, CRIU has its try whatever the job is doing.
constexpr Duration kStandstillPatience = std::chrono::seconds(3);
constexpr Duration kStandstillLook = std::chrono::microseconds(500);

bool shares_its_parents_memory(pid_t pid) {
  const auto stat = ProcessStat::of(pid);
  return stat && syscall(SYS_kcmp, pid, stat->number(ProcessStat::kParent), KCMP_VM, 0, 0) == 0;
}

}  // namespace

Standstill::Standstill(std::string cgroup)
    : cgroup_(std::move(cgroup)), is_ours_(trim(read_file(cgroup_ + "/cgroup.freeze").value_or("")) == "0") {
  const Instant deadline = instant_now() + kStandstillPatience;
  for (Duration respite = kStandstillLook; is_ours_ && instant_now() < deadline; respite += kStandstillLook) {
    set_frozen(true);
    while (!cgroup_reports(cgroup_, "frozen") && instant_now() < deadline) {
      std::this_thread::sleep_for(kStandstillLook);
    }
    if (std::ranges::none_of(cgroup_processes(cgroup_), shares_its_parents_memory)) {
      return;
    }
    set_frozen(false);
    std::this_thread::sleep_for(respite);
  }
}

Standstill::~Standstill() {
  if (is_ours_) {
    set_frozen(false);
  }
}

bool Standstill::is_reached() const { return cgroup_reports(cgroup_, "frozen"); }

void Standstill::set_frozen(bool frozen) const {
  std::ignore = write_control(cgroup_ + "/cgroup.freeze", frozen ? "1" : "0");
}

}  // namespace bridle::checkpoint
