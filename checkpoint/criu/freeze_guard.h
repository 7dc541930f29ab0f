#pragma once

#include <string>

namespace bridle::checkpoint {

// Freezes a job for CRIU, at a moment when none of its processes is in the middle of a vfork. CRIU cannot
// stop such a parent, and would hold the whole job for ten seconds before it gave up. Shells and compilers
// are there much of the time. A job that is frozen already is left as it is.
class FreezeGuard {
 public:
  explicit FreezeGuard(std::string cgroup);
  FreezeGuard(const FreezeGuard&) = delete;
  FreezeGuard& operator=(const FreezeGuard&) = delete;
  ~FreezeGuard();

  [[nodiscard]] bool is_reached() const;
  // Leaves the job frozen.
  void keep() { is_ours_ = false; }

 private:
  void set_frozen(bool frozen) const;

  std::string cgroup_;
  bool is_ours_;
};

}  // namespace bridle::checkpoint
