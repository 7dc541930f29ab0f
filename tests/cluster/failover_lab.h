#pragma once

#include <list>

#include "tests/cluster/joint_lab.h"

namespace bridle::test {

enum class Failover { kKill, kStop, kPartition, kDatabaseRestart };
inline constexpr std::array kFailovers{Failover::kKill, Failover::kStop, Failover::kPartition,
                                       Failover::kDatabaseRestart};

// Two controllers on PostgreSQL, each in a network of its own, and users who keep giving commands.
class FailoverLab : public JointLab {
 public:
  FailoverLab();

  // Does that to the leader at a random moment, and then mends it. Returns how long it was from the fault, or
  // from when the database was back, until a job had started that was submitted after that.
  Seconds fail_over(Failover way);
  // Stops the users. Every command must have succeeded, and every job have run once. Returns how many jobs.
  size_t expect_nothing_lost_or_doubled();

  // Once it has a standby.
  [[nodiscard]] std::string leader() const;
  [[nodiscard]] std::string sql(const std::string& query) const;
  // Pulls that controller's cable, or puts it back.
  void set_cable(const std::string& controller, bool is_in) const;

 private:
  std::list<Process> users_;
};

}  // namespace bridle::test
