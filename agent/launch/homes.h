#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>

#include "agent/launch/helper_process.h"
#include "agent/state/life.h"
#include "common/runtime/event_loop.h"
#include "enforce/cgroup/group.h"

namespace bridle {

struct Node;

struct Home {
  HomeRecord record;
  std::shared_ptr<const cgroup::Group> group;  // null if it takes no more jobs
  Fd keeper;
};

bool takes_jobs(const Home& home);

// The cgroups that hold top-level jobs: under systemd, one in a delegated scope in each caller's slice, and
// otherwise one beneath the agent's own cgroups. A home lasts for as long as anything holds it, and a while
// longer, so that a launch seldom has to make one.
class Homes {
 public:
  using Found = std::function<void(Result<std::shared_ptr<const Home>>)>;

  explicit Homes(Node& node) : node_(node) {}

  // Takes up those of an earlier agent.
  Status recover();
  [[nodiscard]] std::shared_ptr<const Home> named(const std::string& name) const;
  // For a caller at that cgroup2 path.
  void find(std::string_view caller, Found found);
  void release_unused_soon();
  // Waits for it, so call it only as the agent leaves.
  void release_unused_now();

 private:
  struct Made;

  static Result<Made> make_scope(const Node& node, HomeRecord record);
  void make(const std::string& key, HomeRecord record);
  Result<std::shared_ptr<const Home>> keep(Result<Made> made);
  std::vector<std::shared_ptr<Home>> take_unused();
  void forget(const Home& home, const Status& removed);

  Node& node_;
  std::map<std::string, std::shared_ptr<Home>> homes_;
  std::map<std::string, std::vector<Found>> waiting_;  // by slice
  Watch release_timer_;
};

}  // namespace bridle
