#include "enforce/cgroup/alarms.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>

#include "common/util/files.h"

namespace bridle::cgroup {
namespace {

Result<Alarm> file_alarm(const std::string& path) { return Alarm(TRY(open_file(path, O_RDONLY)), EPOLLPRI); }

}  // namespace

bool Alarm::reset() const {
  if (poll_events_ == EPOLLIN) {
    eventfd_t count = 0;
    eventfd_read(fd_.get(), &count);
    return true;
  }
  std::array<char, 256> text;
  return pread(fd_.get(), text.data(), text.size(), 0) >= 0;
}

Result<Alarm> out_of_memory_alarm(const Group& job) {
  const std::string directory = job.directory(Controller::kMemory);
  if (!job.layout().on_v1(Controller::kMemory)) {
    return file_alarm(fmt::format("{}/{}/memory.events", directory, kLeaf));
  }
  Fd counter(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!counter) {
    return fail_errno("cannot make an eventfd");
  }
  const Fd control = TRY(open_file(directory + "/memory.oom_control", O_RDONLY));
  TRY(write_control(directory + "/cgroup.event_control", fmt::format("{} {}", counter.get(), control.get())));
  return Alarm(std::move(counter), EPOLLIN);
}

Result<Alarm> refused_fork_alarm(const Group& job) {
  return file_alarm(job.directory(Controller::kPids) + "/pids.events");
}

Result<Alarm> state_alarm(const Group& job) {
  return file_alarm(job.layout().directory(job.position()) + "/cgroup.events");
}

}  // namespace bridle::cgroup
