#pragma once

#include <map>

#include "agent/core/job.h"

namespace bridle::agent {

// The live jobs.
class JobTable {
 public:
  // What one user's jobs take of the agent.
  struct Share {
    int64_t jobs = 0;
    int64_t text_bytes = 0;
    int64_t turn = 0;  // their place in the line of users
  };

  void add(const JobPtr& job);
  void remove(const Job& job);
  // The user goes to the back of the line.
  void end_turn(uid_t user) { shares_.at(user).turn = ++turns_; }
  // Changes where its cgroups will be.
  void move(const JobPtr& job, cgroup::Position position);

  [[nodiscard]] JobPtr find(const JobId& id) const;
  [[nodiscard]] JobPtr parent_of(const Job& job) const {
    return job.record.parent ? find(*job.record.parent) : nullptr;
  }
  [[nodiscard]] std::vector<JobPtr> nested_in(const Job& job) const;
  // The job, and then all that are nested in it at any depth.
  [[nodiscard]] std::vector<JobPtr> family_of(const JobPtr& job) const;
  // The innermost job that holds a cgroup2 path.
  [[nodiscard]] JobPtr holding(std::string path) const;
  // Oldest first, so parents come before the jobs nested in them.
  [[nodiscard]] std::vector<JobPtr> all(int64_t after_number = 0) const;
  [[nodiscard]] size_t size() const { return by_number_.size(); }
  [[nodiscard]] Share share_of(uid_t user) const;

 private:
  std::map<int64_t, JobPtr> by_number_;
  std::map<std::string, JobPtr> by_cgroup_;
  std::map<uid_t, Share> shares_;
  int64_t turns_ = 0;
};

// Of its command and the environment that its options add.
int64_t text_bytes(const Job& job);

}  // namespace bridle::agent
