#pragma once

#include "common/sqlite/job_store.h"
#include "controller/model/cluster_job.h"

namespace bridle::controller {

// The controller's database. Jobs and events have the tables that a node has; the rest are its own.
//
// A round makes many writes and one commit, so a write that fails is only remembered, and ends the
// controller.
class ClusterStore : public JobStore {
 public:
  static Result<ClusterStore> open(const std::string& path);

  void require(const Status& written) { status_ = status_ ? written : status_; }
  [[nodiscard]] const Status& status() const { return status_; }

  void put(const Bank& bank);
  void put(const Account& account);
  void put(const Reservation& reservation);
  void put(const KnownNode& node);
  void put(const std::string& queue, const QueueState& state);
  // With its accounts.
  void erase_bank(const std::string& name);
  void erase_reservation(const std::string& name);
  // As it begins, and again with how it ended.
  void put_attempt(const ClusterJob& job, const JobRecord* outcome = nullptr);
  // Since when the store is known to have been behind the nodes, until all of them have been heard.
  void set_put_back_at(std::optional<Time> time);

  Result<Accounts> accounts();
  Result<std::vector<KnownNode>> nodes();
  Result<std::map<std::string, QueueState>> queue_states();
  Result<std::optional<Time>> put_back_at();

 private:
  explicit ClusterStore(JobStore jobs) : JobStore(std::move(jobs)) {}
  template <typename T>
  Status take_over(std::string_view kind);
  Status leave_node_table();

  Status status_;
};

}  // namespace bridle::controller
