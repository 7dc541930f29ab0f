#pragma once

#include <map>

#include "agent/core/bus.h"
#include "bpf/sampler.h"
#include "bpf/user_watch.h"
#include "enforce/cgroup/group.h"
#include "enforce/policy/owner.h"

namespace bridle::agent {

// Looks for signs of someone at a workstation: at its terminals, on its desktops and in its load. All of it
// is slow, and for one worker at a time.
class OwnerWatch {
 public:
  using Groups = std::vector<std::shared_ptr<const cgroup::Group>>;

  OwnerWatch(Sampler& sampler, UidRange users, Cpus most_load);

  // `lent` are the cluster's jobs, whose own terminals are no sign.
  OwnerSign look(const Groups& lent);
  // Why the load is not known, if it is not.
  [[nodiscard]] const Status& load_status() const { return load_status_; }

 private:
  struct Terminal {
    Time read_at;
    int watch = -1;
    bool is_a_jobs = false;
  };

  void notice(Time time, std::string text);
  void look_at_terminals(const Groups& lent);
  void look_at_desktops();
  void look_at_load();

  Sampler& sampler_;
  UidRange users_;
  Cpus most_load_;
  Time latest_;
  std::string latest_text_;
  bool has_looked_ = false;
  Fd reads_;
  std::map<std::string, Terminal> terminals_;
  Bus bus_;
  std::unique_ptr<UserWatch> load_;
  Status load_status_;
  std::optional<std::pair<Instant, Duration>> last_load_;
};

}  // namespace bridle::agent
