#pragma once

#include <array>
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

  using ByNumber = std::map<int64_t, JobPtr>;
  // Queued jobs of one kind: a user, a class, and much the same demand. While the first few have to wait, so
  // do the rest, so the scheduler need not look at them.
  using Kind = std::array<int64_t, 6>;
  using Lines = std::map<Kind, ByNumber>;

  void add(const JobPtr& job);
  // After a change to its phase or its limits.
  void refile(const Job& job);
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
  // Likewise, and at a cost that does not grow with the queue.
  [[nodiscard]] std::vector<JobPtr> unqueued() const;
  [[nodiscard]] const Lines& lines() const { return lines_; }
  [[nodiscard]] int64_t queued() const { return std::ssize(kinds_); }
  // All but the queued jobs that hold none.
  [[nodiscard]] int64_t holding_descriptors() const {
    return std::ssize(by_number_) - std::ssize(weightless_);
  }
  [[nodiscard]] size_t size() const { return by_number_.size(); }
  [[nodiscard]] Share share_of(uid_t user) const;

 private:
  void unfile(int64_t number);

  ByNumber by_number_;
  ByNumber unqueued_;
  Lines lines_;
  std::map<int64_t, Kind> kinds_;
  std::set<int64_t> weightless_;
  std::map<std::string, JobPtr> by_cgroup_;
  std::map<uid_t, Share> shares_;
  int64_t turns_ = 0;
};

// Of its command and the environment that its options add.
int64_t text_bytes(const Job& job);

}  // namespace bridle::agent
