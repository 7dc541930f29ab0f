#include "checkpoint/files/name_watch.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/fanotify.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "checkpoint/files/fanotify_group.h"
#include "checkpoint/images/file_state.h"
#include "common/util/cgroup_files.h"

namespace bridle::checkpoint {

NameWatch::NameWatch(std::string cgroup) : cgroup_(std::move(cgroup)), alarm_(epoll_create1(EPOLL_CLOEXEC)) {}

bool NameWatch::watch(const std::string& directory) {
  struct stat status {};
  if (lstat(directory.c_str(), &status) != 0) {
    return true;
  }
  const std::string handle = handle_of(directory);
  if (handle.empty()) {
    return false;
  }
  directories_[{status.st_dev, handle}] = directory;
  Fd& group = groups_[status.st_dev];
  if (!group) {
    group = make_fanotify_group(FAN_REPORT_DFID_NAME);
    epoll_event readable{.events = EPOLLIN};
    epoll_ctl(alarm_.get(), EPOLL_CTL_ADD, group.get(), &readable);
  }
  return fanotify_mark(group.get(), FAN_MARK_ADD | FAN_MARK_DONT_FOLLOW | FAN_MARK_ONLYDIR,
                       FAN_CREATE | FAN_DELETE | FAN_MOVE | FAN_ONDIR, AT_FDCWD, directory.c_str()) == 0;
}

std::vector<int> NameWatch::descriptors() const {
  std::vector<int> all{alarm_.get()};
  for (const auto& [device, group] : groups_) {
    all.push_back(group.get());
  }
  return all;
}

// After each event's header come its directory's handle, and then the name.
void NameWatch::read_events() {
  constexpr size_t kHandleAt = sizeof(fanotify_event_metadata) + sizeof(fanotify_event_info_fid);
  std::string bytes(1 << 16, '\0');
  for (const auto& [device, group] : groups_) {
    for (ssize_t size = 0; (size = read(group.get(), bytes.data(), bytes.size())) > 0;) {
      fanotify_event_metadata event{};
      for (ssize_t at = 0; at < size; at += event.event_len) {
        memcpy(&event, &bytes[at], sizeof(event));
        if (event.event_len <= kHandleAt) {
          continue;
        }
        uint32_t handle_bytes = 0;
        memcpy(&handle_bytes, &bytes[at + kHandleAt], sizeof(handle_bytes));
        const std::string handle = bytes.substr(at + kHandleAt, sizeof(file_handle) + handle_bytes);
        if (const auto directory = directories_.find({device, handle}); directory != directories_.end()) {
          events_.emplace_back(event.pid, path_in(directory->second, &bytes[at + kHandleAt + handle.size()]));
        }
      }
    }
  }
}

std::vector<std::string> NameWatch::jobs_changes() {
  const auto is_known = [&](const auto& event) {
    return recent_.contains(event.first) || older_.contains(event.first);
  };
  const bool ages = instant_now() - aged_at_ > std::chrono::seconds(1);
  const auto living =
      ages || !std::ranges::all_of(events_, is_known) ? cgroup_processes(cgroup_) : std::vector<pid_t>();
  recent_.insert(living.begin(), living.end());
  std::vector<std::string> names;
  for (auto& event : std::exchange(events_, {})) {
    if (is_known(event)) {
      names.push_back(std::move(event.second));
    }
  }
  if (ages) {
    older_ = std::exchange(recent_, {living.begin(), living.end()});
    aged_at_ = instant_now();
  }
  return names;
}

}  // namespace bridle::checkpoint
