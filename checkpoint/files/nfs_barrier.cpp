#include "checkpoint/files/nfs_barrier.h"

#include <fcntl.h>
#include <sys/fanotify.h>
#include <unistd.h>

#include <tuple>

#include "checkpoint/files/fanotify_group.h"

namespace bridle::checkpoint {

void NfsBarrier::prepare() {
  if (!group_) {
    group_ = make_fanotify_group(FAN_CLASS_CONTENT);
  }
}

void NfsBarrier::raise_on(const std::string& mount_point) const {
  constexpr unsigned kIgnoreFilesOnly = 0x400 | FAN_MARK_IGNORED_SURV_MODIFY;  // FAN_MARK_IGNORE
  const auto mark = [&](unsigned flags, uint64_t events) {
    return fanotify_mark(group_.get(), FAN_MARK_ADD | FAN_MARK_MOUNT | flags, events, AT_FDCWD,
                         mount_point.c_str()) == 0;
  };
  std::ignore = mark(kIgnoreFilesOnly, FAN_OPEN_PERM) && mark(0, FAN_OPEN_PERM | FAN_ONDIR);
}

std::vector<Fd> NfsBarrier::take_waiters() const {
  std::vector<Fd> waiters;
  for (fanotify_event_metadata event{}; group_ && read(group_.get(), &event, sizeof(event)) > 0;) {
    waiters.emplace_back(event.fd);
  }
  return waiters;
}

void NfsBarrier::let_through(const std::vector<Fd>& waiters) const {
  for (const Fd& waiter : waiters) {
    const fanotify_response answer{.fd = waiter.get(), .response = FAN_ALLOW};
    std::ignore = write(group_.get(), &answer, sizeof(answer));
  }
}

}  // namespace bridle::checkpoint
