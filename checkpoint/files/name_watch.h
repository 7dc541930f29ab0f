// A mark on a mount does not see names come and go, as by mkdir, rename or unlink. A mark on a directory
// does, but for every process. So this keeps track of which processes are the job's.
#pragma once

#include <map>
#include <set>

#include "common/util/handles.h"
#include "common/util/units.h"

namespace bridle::checkpoint {

class NameWatch {
 public:
  explicit NameWatch(std::string cgroup);

  // False if the kernel cannot, as for NFS before Linux 6.8. It needs root's capabilities.
  bool watch(const std::string& directory);
  // It may have gone by the time that its changes are read.
  void take_for_the_jobs(pid_t pid) { recent_.insert(pid); }

  // Readable when there are events.
  [[nodiscard]] int alarm() const { return alarm_.get(); }
  [[nodiscard]] std::vector<int> descriptors() const;
  // Takes the events that wait. Their processes are judged later, by `jobs_changes`.
  void read_events();
  // Each is a path, by the name that its directory had when it was last watched.
  std::vector<std::string> jobs_changes();

 private:
  std::string cgroup_;
  Fd alarm_;
  std::map<dev_t, Fd> groups_;  // a file system with no id of its own cannot share one
  std::map<std::pair<dev_t, std::string>, std::string> directories_;  // by their handles
  std::vector<std::pair<pid_t, std::string>> events_;
  // Numbers are used again, so they are forgotten.
  std::set<pid_t> recent_;
  std::set<pid_t> older_;
  Instant aged_at_;
};

}  // namespace bridle::checkpoint
