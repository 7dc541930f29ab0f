// A job that has migrated goes on before its memory has arrived. Its pager, a process beside its follower,
// loads the rest, and checks the digests of what it has loaded.
//
// If that fails, the pager kills the job and leaves its mark (formats/paging_mark.h), and the job goes back
// to its image. A second process shares the pager's descriptors, so that if the pager is killed the job waits
// for its pages, and does not find zeros there, until that process has killed it.
#pragma once

#include "checkpoint/images/image_store.h"

namespace bridle::checkpoint {

class Pager {
 public:
  // Before CRIU starts. Nothing if the image has no memory that can wait, or if this node cannot do it.
  static std::optional<Pager> start(const Operation& operation, const ImageStore::Image& image);
  Pager(Pager&& other) noexcept
      : order_(other.order_), pid_(std::exchange(other.pid_, 0)), deferred_(other.deferred_) {}
  Pager& operator=(Pager&&) = delete;
  // Calls it off, unless it has been left to its work.
  ~Pager();

  // For a job that has been restored. Returns how much memory it went on without.
  Bytes leave();

 private:
  Pager(const Order& order, Bytes deferred) : order_(order), deferred_(deferred) {}

  const Order& order_;
  pid_t pid_ = 0;
  Bytes deferred_;
};

// For a save. Fails if the job's memory is not whole.
Status await_pager(const Order& order);

}  // namespace bridle::checkpoint
