#pragma once

#include <random>

#include "tests/cluster/compat_lab.h"

namespace bridle::test {

// A cluster whose nodes have a network namespace each, for jobs that CRIU saves on several of them.
class JointLab : public CompatLab {
 public:
  explicit JointLab(int nodes, const std::map<std::string, std::string>& settings = {},
                    const Args& options = {});

  // It runs that shell line, with its output in `out`.
  std::string start_job(int nodes, const std::string& line, const Args& options = {}) const;
  // Compiles exchanging_ranks.c.in to ./ranks.
  void build_ranks(const std::string& library) const;
  // Lets such a job finish, and compares its output with that of one to which nothing happens.
  void expect_uninterrupted_result(const std::string& id, int nodes, const std::string& line,
                                   const Args& options = {}) const;

  [[nodiscard]] Args nodes_of(const std::string& id) const { return record(id)["nodes"]; }
  [[nodiscard]] int64_t generation_of(const std::string& id) const;
  // Of the node's jobs and their helpers, those whose command line has that word.
  [[nodiscard]] std::vector<pid_t> processes_on(const std::string& node, std::string_view word = "") const;
  // Its cable is pulled, and all its processes are killed.
  void destroy(const std::string& node) const;
  // In the network of that node, or of "hub".
  [[nodiscard]] Args inside(const std::string& node, const Args& command) const;

  // The moment is what is on trial, so this is no wait for anything.
  void let_pass(double most_seconds);
  std::mt19937 random;
};

}  // namespace bridle::test
