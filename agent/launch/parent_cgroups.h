#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "agent/core/core.h"
#include "agent/launch/helper_process.h"

namespace bridle::agent {

struct ParentCgroup {
  ParentCgroupRecord record;
  std::shared_ptr<const cgroup::Group> group;  // null if it takes no more jobs
  Fd keeper;
  std::optional<Limits> totals;  // as last written
};

bool takes_jobs(const ParentCgroup& parent_cgroup);
// The user's uid, if the kernel is to hold their jobs to a total.
std::optional<uid_t> user_with_own_cgroup(const Core& core, const Identity& user);

// The cgroups that hold top-level jobs: under systemd, one in a delegated scope in each caller's slice, and
// otherwise one beneath the agent's own cgroups. A user who has totals has one to themselves, in their own
// slice. A parent cgroup lasts for as long as anything holds it, and a while longer, so that a launch seldom
// has to make one.
class ParentCgroups {
 public:
  using Found = std::function<void(Result<std::shared_ptr<const ParentCgroup>>)>;

  ParentCgroups(Core& core, const HelperProgram& helper) : core_(core), helper_(helper) {}

  // Takes up those of an earlier agent.
  Status recover();
  [[nodiscard]] std::shared_ptr<const ParentCgroup> named(const std::string& name) const;
  // For a job of `owner`'s, whose caller is at that cgroup2 path.
  void find(std::string_view caller, const Identity& owner, Found found);
  // Brings the totals of users who have jobs into line with the settings.
  void review_totals();
  void release_unused_soon();
  // Waits for it, so call it only as the agent leaves.
  void release_unused_now();

 private:
  struct Made;

  void find(const std::optional<std::string>& slice, std::optional<uid_t> user, Found found);
  void hold_to_totals(const std::string& name, const Identity& owner, std::function<void(Status)> done);
  [[nodiscard]] Result<Made> make_scope(ParentCgroupRecord record) const;
  void make(const std::string& key, ParentCgroupRecord record);
  Result<std::shared_ptr<const ParentCgroup>> keep(Result<Made> made);
  std::vector<std::shared_ptr<ParentCgroup>> take_unused();
  void forget(const ParentCgroup& parent_cgroup, const Status& removed);

  Core& core_;
  const HelperProgram& helper_;
  std::map<std::string, std::shared_ptr<ParentCgroup>> all_;
  std::map<std::string, std::vector<Found>> waiting_;  // by slice and user
  Watch release_timer_;
  Watch totals_timer_;
};

}  // namespace bridle::agent
