// An event that waits to be read keeps its file in use. If that is deleted on NFS meanwhile, it lingers under
// a hidden name, and its directory cannot be removed. Programs that remove a tree open each directory first.
// So the job waits at each such open until the follower has read the events before it.
#pragma once

#include <string>
#include <vector>

#include "common/util/handles.h"

namespace bridle::checkpoint {

// Its own process must open no directory on those mounts. It lets everyone through when it is destroyed.
class NfsBarrier {
 public:
  void prepare();
  // It needs root's capabilities. Before Linux 6.0, which would hold up the opens of files too, it does
  // nothing.
  void raise_on(const std::string& mount_point) const;
  [[nodiscard]] int descriptor() const { return group_.get(); }

  // Those who have come so far.
  [[nodiscard]] std::vector<Fd> take_waiters() const;
  void let_through(const std::vector<Fd>& waiters) const;

 private:
  Fd group_;
};

}  // namespace bridle::checkpoint
