#pragma once

#include <map>

#include "agent/launch/health.h"

namespace bridle::agent {

// Closes the node's GPUs to processes outside jobs, where no device filter of ours reaches. A GPU's device
// node has mode 600, and belongs to the owner of the job that holds it, or else to root.
class GpuLock {
 public:
  GpuLock(Core& core, Health& health) : core_(core), health_(health) {}

  Status recover();
  // At the start, and after each change of the settings or the GPUs.
  void configure();
  // Brings the nodes into line with the jobs.
  void review();
  // Puts the nodes back as they were.
  void open_all();

  // For `doctor`.
  [[nodiscard]] Status status() const;
  [[nodiscard]] bool is_in_use() const { return !wanted_.empty(); }

 private:
  struct Intruder {
    ProcessRef process;
    std::string name;
    Identity user;
    std::string cgroup;
    std::set<std::string> gpus;
  };

  [[nodiscard]] std::map<std::string, JobPtr> holders() const;
  // Whether the node had been closed before, and was not as it should be.
  Result<bool> close(const std::string& path, uid_t owner);
  void open(const std::string& path);
  static std::vector<Intruder> find_users_of(const cgroup::Layout& layout,
                                             const std::vector<std::string>& gpus);
  void sweep();
  void end_intruders(const std::vector<Intruder>& found);

  Core& core_;
  Health& health_;
  std::vector<std::string> wanted_;
  std::map<std::string, ClosedGpu> closed_;
  Status status_;
  bool is_sweeping_ = false;
  bool sweeps_again_ = false;
  Fd changes_;
  Watch changes_watch_;
};

}  // namespace bridle::agent
